// Package reflection downloads protobuf descriptors from a gRPC server's reflection service.
package reflection

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"time"

	"github.com/jhump/protoreflect/v2/grpcreflect"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	reflectionv1 "google.golang.org/grpc/reflection/grpc_reflection_v1"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/descriptorpb"

	"github.com/firehose/firehose/record"
)

const (
	timeout = 10 * time.Second
	// maxBytes is the size that package parser allows a descriptor set.
	maxBytes = 64 << 20
)

// Server describes a gRPC server.
type Server struct {
	// Address is host:port.
	Address string
	// TLS is nil for a server without TLS.
	TLS *tls.Config
	// Headers are sent as the call's metadata.
	Headers http.Header
}

// Descriptors returns a binary FileDescriptorSet with the files of the server's services, the files that
// declare the symbols, and their imports. A symbol that the server does not know is left out. The same
// files always give the same bytes. An error wraps record.ErrUnavailable if a later attempt may succeed.
func (s Server) Descriptors(ctx context.Context, symbols ...string) ([]byte, error) {
	security := insecure.NewCredentials()
	if s.TLS != nil {
		security = credentials.NewTLS(s.TLS)
	}
	// The connection is not kept, because the next download is usually minutes away.
	conn, err := grpc.NewClient("passthrough:///"+s.Address, grpc.WithTransportCredentials(security), grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(maxBytes)))
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	md := metadata.MD{}
	for name, values := range s.Headers {
		md.Append(name, values...)
	}
	ctx, cancel := context.WithTimeout(metadata.NewOutgoingContext(ctx, md), timeout)
	defer cancel()
	lenient := grpcreflect.WithAllowMissingFileDescriptors()
	files, err := download(grpcreflect.NewClientAuto(ctx, conn, lenient), symbols)
	if status.Code(err) == codes.Unimplemented {
		// That client also turns to the old version of the service if the new one is only unavailable.
		files, err = download(grpcreflect.NewClientV1(ctx, reflectionv1.NewServerReflectionClient(conn), lenient), symbols)
	}
	if err != nil {
		return nil, s.explain(err)
	}
	var set descriptorpb.FileDescriptorSet
	for _, path := range slices.Sorted(maps.Keys(files)) {
		set.File = append(set.File, protodesc.ToFileDescriptorProto(files[path]))
	}
	return proto.MarshalOptions{Deterministic: true}.Marshal(&set)
}

func download(client *grpcreflect.Client, symbols []string) (map[string]protoreflect.FileDescriptor, error) {
	defer client.Reset()
	// The services' files are needed to find a class by its Java name, and for the content of an Any.
	names, err := client.ListServices()
	if err != nil {
		return nil, err
	}
	for _, symbol := range symbols {
		names = append(names, protoreflect.FullName(symbol))
	}
	files := map[string]protoreflect.FileDescriptor{}
	var unusable error
	for _, name := range names {
		file, err := client.FileContainingSymbol(name)
		_, isFromServer := status.FromError(err)
		switch {
		case err == nil:
			addWithImports(files, file)
		case grpcreflect.IsElementNotFoundError(err):
		case isFromServer:
			return nil, err
		case slices.Contains(symbols, string(name)): // another service's broken file does not matter
			unusable = fmt.Errorf("the descriptors of %s cannot be used: %w", name, err)
		}
	}
	if unusable == nil && len(files) == 0 {
		unusable = errors.New("the server describes none of its services")
	}
	return files, unusable
}

func addWithImports(files map[string]protoreflect.FileDescriptor, file protoreflect.FileDescriptor) {
	if file.IsPlaceholder() || files[file.Path()] != nil {
		return
	}
	files[file.Path()] = file
	for i := range file.Imports().Len() {
		addWithImports(files, file.Imports().Get(i).FileDescriptor)
	}
}

// explain leaves out the text that the server's own code has written, because that may repeat a credential.
func (s Server) explain(err error) error {
	answer, isFromServer := status.FromError(err)
	switch code := answer.Code(); {
	case !isFromServer:
		return fmt.Errorf("%s: %w", s.Address, err)
	case code == codes.Unimplemented:
		return fmt.Errorf("%s has no gRPC reflection service; register one in the server", s.Address)
	case code == codes.Unauthenticated || code == codes.PermissionDenied:
		return fmt.Errorf("%s refuses the worker's credentials (%s)", s.Address, code)
	case code == codes.Unavailable || code == codes.DeadlineExceeded:
		return fmt.Errorf("%s is %w: %.300s", s.Address, record.ErrUnavailable, answer.Message())
	default:
		return fmt.Errorf("%s is %w: it answers %s", s.Address, record.ErrUnavailable, code)
	}
}
