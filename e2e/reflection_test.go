package e2e

import (
	"crypto/tls"
	"net"
	"slices"
	"sync/atomic"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/health"
	healthv1 "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/reflection"
	grpcstatus "google.golang.org/grpc/status"

	"github.com/firehose/firehose/internal/testing/rig"
	"github.com/firehose/firehose/internal/testing/testcert"
	"github.com/firehose/firehose/internal/testing/testschema"
)

const reflectionPrefix = "INPUT_SCHEMA_PROTO_REFLECTION_"

func TestDescriptorsFromAnOrdinaryGRPCServer(t *testing.T) {
	r := newRig(t)
	serve := func(register func(reflection.GRPCServer)) rig.Env {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		rig.Must(t, err)
		server := grpc.NewServer()
		healthv1.RegisterHealthServer(server, health.NewServer())
		register(server)
		go func() { _ = server.Serve(listener) }()
		t.Cleanup(server.Stop)
		return rig.Merge(withoutStencil, messageFormat, rig.Env{
			reflectionPrefix + "URL": "http://" + listener.Addr().String(), "INPUT_SCHEMA_PROTO_CLASS": "io.grpc.health.v1.HealthCheckResponse",
		})
	}
	env := serve(reflection.Register)
	equal(t, "the bodies", bodies(deliver(r, values("\x08\x01"), env)), []string{`{"status":"SERVING"}`})
	exitsWith(t, command(r, rig.Merge(env, rig.Env{"SINK_HTTP_SERVICE_URL": "{{SINK}}/{$.wrong}"}), "schema"), 0, "message HealthCheckResponse {", "$.status ")
	exitsWith(t, r.Start(env, rig.Env{"INPUT_SCHEMA_PROTO_CLASS": "grpc.health.HealthCheckResponse"}), 2, "the nearest is grpc.health.v1.HealthCheckResponse")
	exitsWith(t, r.Start(serve(func(reflection.GRPCServer) {})), 2, "has no gRPC reflection service")
}

func TestAGRPCServerWithTLSAndATokenIsWaitedForAndAskedAgain(t *testing.T) {
	r, ca := newRig(t), testcert.New(t)
	_, _, pair := ca.Issue(t, "127.0.0.1")
	var isUp atomic.Bool
	guard := func(server any, stream grpc.ServerStream, _ *grpc.StreamServerInfo, handle grpc.StreamHandler) error {
		switch token := metadata.ValueFromIncomingContext(stream.Context(), "authorization"); {
		case !slices.Contains(token, "Bearer s3cret"):
			return grpcstatus.Errorf(codes.Unauthenticated, "refused: %s", token)
		case !isUp.Load():
			return grpcstatus.Error(codes.Unavailable, "starting")
		}
		return handle(server, stream)
	}
	// No service uses the class.
	server := testschema.NewReflection(t, firstSchema, grpc.Creds(credentials.NewTLS(&tls.Config{Certificates: []tls.Certificate{pair}})), grpc.StreamInterceptor(guard))
	env := rig.Merge(withoutStencil, messageFormat, rig.Env{
		"INPUT_SCHEMA_PROTO_CLASS": "t.M", reflectionPrefix + "URL": "https://" + server.Address, reflectionPrefix + "TLS_CA": ca.Path, reflectionPrefix + "TOKEN": "s3cret",
	})
	refused := r.Start(env, rig.Env{reflectionPrefix + "TOKEN": "wrong-t0ken"})
	exitsWith(t, refused, 2, "refuses the worker's credentials")
	lacks(t, refused.Output(), "wrong-t0ken")

	worker := r.Start(env)
	awaitCause(r, worker, "registry")
	isUp.Store(true)
	worker.AwaitOutput("partition assigned")
	server.Publish(t, secondSchema)
	r.Kafka.Produce(values(string(secondSchema.Encode(t, "t.M", `{"in":[{"n":1}]}`)))...)
	awaitBodies(t, r, `{"in":[{"n":1}]}`)
}
