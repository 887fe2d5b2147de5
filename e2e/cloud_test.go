package e2e

import (
	"crypto"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"

	"github.com/firehose/firehose/internal/testing/rig"
)

// withoutCloud keeps an SDK from finding the developer's credentials, and from reaching any host but
// loopback, for which no proxy is used. The rig itself turns off the metadata servers.
func withoutCloud(t *testing.T) rig.Env {
	proxy := rig.NewEndpoint(t)
	proxy.Answer(func(request *rig.Request) rig.Reply {
		t.Errorf("the process has tried to reach %s", request.Host)
		return rig.Reply{Status: http.StatusForbidden}
	})
	return rig.Env{"HOME": t.TempDir(), "HTTP_PROXY": proxy.URL, "HTTPS_PROXY": proxy.URL}
}

// newServiceAccount returns a key file, whose token endpoint checks the key's signature. Its ID tokens name their audience.
func newServiceAccount(t *testing.T) (keyFile string, issuer *rig.Endpoint) {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	rig.Must(t, err)
	issuer = rig.NewEndpoint(t)
	issuer.Answer(func(request *rig.Request) rig.Reply {
		form, _ := url.ParseQuery(string(request.Body))
		dot := strings.LastIndex(form.Get("assertion"), ".")
		digest := sha256.Sum256([]byte(form.Get("assertion")[:max(dot, 0)]))
		signature, _ := base64.RawURLEncoding.DecodeString(form.Get("assertion")[dot+1:])
		if rsa.VerifyPKCS1v15(&key.PublicKey, crypto.SHA256, digest[:], signature) != nil {
			return rig.Reply{Status: http.StatusBadRequest}
		}
		// The ID token is the assertion, which has the requested audience among its claims.
		return jsonReply(fmt.Sprintf(`{"access_token":"access-token-%d","expires_in":3600,"id_token":%q}`, request.Number, form.Get("assertion")))
	})
	private := pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)})
	return writeFile(t, t.TempDir(), "key.json", fmt.Sprintf(`{"type":"service_account","client_email":"worker@example.test","private_key":%q,"token_uri":%q}`, private, issuer.URL)), issuer
}

func TestAPIKeyRotatesWithItsFileAndIsNeverPrinted(t *testing.T) {
	r, folder := newRig(t), t.TempDir()
	env := rig.Env{"SINK_HTTP_AUTH_TYPE": "header", "SINK_HTTP_AUTH_HEADER": "x-client", "SINK_HTTP_AUTH_TOKEN_FILE": writeFile(t, folder, "key", "old-s3cret\n"),
		"SINK_HTTP_REQUEST_LOG_STATUS_CODE_RANGES": "200-499"}
	r.Endpoint.Answer(func(request *rig.Request) rig.Reply {
		if key := request.Header.Get("X-Client"); key != "new-s3cret" || request.Header.Get("Authorization") != "" {
			// The file is read once a second, so the worker has the new key when this answer comes.
			writeFile(t, folder, "key", "new-s3cret\r\n")
			time.Sleep(1100 * time.Millisecond)
			return rig.Reply{Status: http.StatusUnauthorized, Body: []byte("refused: " + key)}
		}
		return rig.OK
	})
	r.Produce(orders(1)...)
	worker := r.Start(rig.PerRecord, env)
	r.Finish()
	worker.Stop()
	contains(t, worker.Output(), "refused: [masked]")
	contains(t, worker.Output(), `"X-Client":"[masked]"`)
	lacks(t, worker.Output(), "s3cret")
	exitsWith(t, command(r, rig.Merge(rig.PerRecord, env), "preview"), 0, "X-Client: [masked]")
}

// hasValidSigV4 signs the request as it has arrived, and compares the signatures.
func hasValidSigV4(request *rig.Request, credentials aws.Credentials, service, region string) bool {
	received, err := http.NewRequest(request.Method, "http://"+request.Host+request.Target, nil)
	at, timeErr := time.Parse("20060102T150405Z", request.Header.Get("X-Amz-Date"))
	if err != nil || timeErr != nil {
		return false
	}
	_, names, _ := strings.Cut(request.Header.Get("Authorization"), "SignedHeaders=")
	names, _, _ = strings.Cut(names, ",")
	for name := range strings.SplitSeq(names, ";") {
		if values := request.Header.Values(name); values != nil {
			received.Header[http.CanonicalHeaderKey(name)] = values
		}
	}
	err = v4.NewSigner().SignHTTP(received.Context(), credentials, received, fmt.Sprintf("%x", sha256.Sum256(request.Body)), service, region, at)
	return err == nil && received.Header.Get("Authorization") == request.Header.Get("Authorization")
}

func TestRecordsWaitForAWebIdentityAndAreThenSignedAsTheyAreSent(t *testing.T) {
	r, sts := newRig(t), rig.NewEndpoint(t)
	sts.Answer(always(rig.Reply{Status: http.StatusForbidden, Body: []byte(`<ErrorResponse><Error><Code>AccessDenied</Code></Error></ErrorResponse>`)}))
	credentials := aws.Credentials{AccessKeyID: "ASIATEMPORARY", SecretAccessKey: "role-s3cret", SessionToken: "session-s3cret"}
	r.Endpoint.Answer(func(request *rig.Request) rig.Reply {
		if !hasValidSigV4(request, credentials, "execute-api", "eu-west-1") {
			t.Errorf("a wrong signature on %s: %v", request.Target, request.Header)
		}
		if request.Number == 1 { // as AWS does when it refuses a signature
			return rig.Reply{Status: http.StatusServiceUnavailable, Body: []byte("x-amz-security-token:" + request.Header.Get("X-Amz-Security-Token"))}
		}
		return rig.OK
	})
	env := rig.Merge(withoutCloud(t), rig.Env{
		"SINK_HTTP_AUTH_TYPE": "AWS", "SINK_HTTP_AUTH_AWS_SERVICE": "execute-api", "SINK_HTTP_SERVICE_URL": "{{SINK}}/new%20orders?b=1+2&a=x;y", "SINK_HTTP_HEADERS": "X-Team:a  b",
		"AWS_REGION": "eu-west-1", "AWS_ENDPOINT_URL_STS": sts.URL, "AWS_ROLE_ARN": "arn:aws:iam::123456789012:role/worker", "AWS_WEB_IDENTITY_TOKEN_FILE": writeFile(t, t.TempDir(), "token", "jwt"),
	})
	exitsWith(t, command(r, rig.Merge(rig.PerRecord, env, rig.Env{"SINK_HTTP_SERVICE_URL": rig.NewEndpoint(t).URL}), "check"), 1, "FAIL  AWS       no AWS credentials", "AccessDenied")

	r.Produce(orders(5)...)
	worker := r.Start(rig.PerRecord, env)
	r.Await("the cause to be the token", func() bool {
		_, status := worker.Admin("/status")
		return strings.Contains(strings.ReplaceAll(status, " ", ""), `"cause":"token"`)
	})
	equal(t, "the requests without credentials", r.Endpoint.Received(), 0)
	sts.Answer(always(rig.Reply{Status: http.StatusOK, Body: []byte(`<AssumeRoleWithWebIdentityResponse><AssumeRoleWithWebIdentityResult><Credentials>
		<AccessKeyId>ASIATEMPORARY</AccessKeyId><SecretAccessKey>role-s3cret</SecretAccessKey><SessionToken>session-s3cret</SessionToken>
		<Expiration>2999-01-01T00:00:00Z</Expiration></Credentials></AssumeRoleWithWebIdentityResult></AssumeRoleWithWebIdentityResponse>`)}))
	r.Finish()
	worker.Stop()
	lacks(t, worker.Output(), "s3cret")
	equal(t, "the granted requests for credentials", sts.Count(http.StatusOK), 1)
	equal(t, "the target", r.Endpoint.Accepted()[0].Target, "/new%20orders?a=x%3By&b=1%202")
}

var idTokenEnv = rig.Env{"SINK_HTTP_AUTH_TYPE": "gcp", "SINK_HTTP_AUTH_GCP_AUDIENCE": "https://orders.example.test/?a&b"}

func TestIDTokenComesFromTheMetadataServerAndIsReplacedAfterA401(t *testing.T) {
	r, metadata := newRig(t), rig.NewEndpoint(t)
	const identity = "/computeMetadata/v1/instance/service-accounts/default/identity?format=full&audience=https%3A%2F%2Forders.example.test%2F%3Fa%26b"
	metadata.Answer(func(request *rig.Request) rig.Reply {
		switch {
		case request.Target != identity || request.Header.Get("Metadata-Flavor") != "Google":
			return rig.Reply{Status: http.StatusNotFound}
		case r.Endpoint.Received() == 0:
			return rig.Reply{Status: http.StatusOK, Body: []byte("revoked")}
		}
		return rig.Reply{Status: http.StatusOK, Body: []byte("current")}
	})
	r.Endpoint.Answer(requireAuthorization("Bearer current"))
	r.Produce(orders(20)...)
	r.StartCommand(rig.Command{Env: rig.Merge(rig.PerRecord, exitAtEnd, withoutCloud(t), idTokenEnv, rig.Env{"SINK_HTTP_ORDERING": "partition"}), Metadata: metadata}).WaitClean()
	r.Finish()
	equal(t, "the tokens and the refusals", []int{metadata.Count(http.StatusOK), r.Endpoint.Count(http.StatusUnauthorized)}, []int{2, 1})
}

func TestIDTokenComesFromAServiceAccountsKey(t *testing.T) {
	r := newRig(t)
	key, issuer := newServiceAccount(t)
	env := rig.Merge(withoutCloud(t), idTokenEnv, rig.Env{"GOOGLE_APPLICATION_CREDENTIALS": key})
	requests := deliver(r, orders(3), rig.PerRecord, env)
	claims, err := base64.RawURLEncoding.DecodeString(strings.Split(requests[2].Header.Get("Authorization"), ".")[1])
	rig.Must(t, err)
	contains(t, string(claims), `"target_audience":"https://orders.example.test/`)
	equal(t, "the requests for a token", issuer.Received(), 1)
	exitsWith(t, command(r, rig.Merge(rig.PerRecord, env), "check"), 0, "ok    token     granted")
}

// Every address that an SDK could ask is one server here, which also stands in for the stores and the endpoint.
func TestOfflineCheckAsksNoCloudServer(t *testing.T) {
	t.Parallel()
	bucket := rig.Env{"DLQ_SINK_ENABLE": "true", "DLQ_WRITER_TYPE": "BLOB_STORAGE"}
	for name, env := range map[string]rig.Env{
		"AWS": rig.Merge(bucket, rig.Env{
			"AWS_REGION": "eu-west-1", "AWS_CONTAINER_CREDENTIALS_FULL_URI": "{{SINK}}/credentials", "AWS_ENDPOINT_URL_STS": "{{SINK}}", "AWS_MAX_ATTEMPTS": "1",
			"SINK_HTTP_AUTH_TYPE": "aws", "SINK_HTTP_AUTH_AWS_SERVICE": "es", "DLQ_BLOB_STORAGE_TYPE": "S3", "DLQ_S3_BUCKET_NAME": "letters", "DLQ_S3_ENDPOINT": "{{SINK}}",
			"SOURCE_KAFKA_CONSUMER_CONFIG_SECURITY_PROTOCOL": "SASL_PLAINTEXT", "SOURCE_KAFKA_CONSUMER_CONFIG_SASL_MECHANISM": "AWS_MSK_IAM",
		}),
		"Google": rig.Merge(bucket, idTokenEnv, rig.Env{"DLQ_GCS_BUCKET_NAME": "letters", "DLQ_GCS_ENDPOINT": "{{SINK}}"}),
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.Endpoint.Answer(always(rig.Reply{Status: http.StatusNotFound}))
			check := func(flags ...string) *rig.Worker {
				return r.StartCommand(rig.Command{Args: append([]string{"check"}, flags...), Env: rig.Merge(rig.PerRecord, withoutCloud(t), env), Metadata: r.Endpoint})
			}
			exitsWith(t, check("--offline"), 0, "skip  DLQ")
			equal(t, "the requests of the offline check", r.Endpoint.Received(), 0)
			exitsWith(t, check(), 1, "FAIL  DLQ")
			if r.Endpoint.Count(http.StatusNotFound) < 3 {
				t.Errorf("the full check sent only %q", requestLines(r.Endpoint.Requests()))
			}
		})
	}
}

func TestStoreThatIsDownSettlesNothing(t *testing.T) {
	r, store := newRig(t), rig.NewEndpoint(t)
	store.Answer(func(request *rig.Request) rig.Reply {
		return []rig.Reply{rig.Unavailable, rig.Reset, {Status: http.StatusForbidden}, {Status: http.StatusOK, Body: []byte("a login page")}}[request.Number%4]
	})
	env := rig.Merge(rig.PerRecord, retryOnly5xx, s3Env(t, store.URL), rig.Env{"DLQ_S3_BASE_DELAY_MS": "1", "APPLICATION_SHUTDOWN_TIMEOUT_MS": "2000"})
	r.Endpoint.Answer(refuse(map[int]int{0: http.StatusConflict}))
	r.Kafka.Produce(rig.Orders{Count: 3, Keys: 3}.Records()...)
	worker := r.Start(env)
	r.Await("every kind of failure, twice", func() bool { return store.Received() > 8 && len(r.Endpoint.Accepted()) == 2 })
	_, status := worker.Admin("/status")
	contains(t, status, "s3://letters/dlq/"+r.Kafka.Topic)
	equal(t, "the settled letters", worker.Stop().DeadLettered, 0)
	if committed := r.Kafka.Committed(0); committed > 0 {
		t.Fatalf("offset %d is committed, although record 0 is stored nowhere", committed)
	}

	store.Answer(always(rig.Reply{Status: http.StatusOK, Header: http.Header{"Etag": {`"1"`}}}))
	equal(t, "the letters after the restart", r.Start(env, exitAtEnd).WaitClean().DeadLettered, 1)
	equal(t, "the committed offset", r.Kafka.Committed(0), 3)
}

const s3AccessKey, s3SecretKey = "firehose", "store-s3cret"

func s3Env(t *testing.T, endpoint string) rig.Env {
	return rig.Merge(withoutCloud(t), rig.Env{
		"DLQ_SINK_ENABLE": "true", "DLQ_WRITER_TYPE": "BLOB_STORAGE", "DLQ_BLOB_STORAGE_TYPE": "S3", "DLQ_S3_ENDPOINT": endpoint, "DLQ_S3_REGION": "eu-west-1",
		"DLQ_S3_BUCKET_NAME": "letters", "DLQ_S3_DIRECTORY_PREFIX": "dlq", "DLQ_S3_ACCESS_KEY": s3AccessKey, "DLQ_S3_SECRET_KEY": s3SecretKey,
	})
}

// The store's client repeats a request for 40 seconds by default, and the write fails only after that.
func TestStoreThatIsDownIsReportedAtOnceAndDoesNotFailAStop(t *testing.T) {
	r, store := newRig(t), rig.NewEndpoint(t)
	store.Answer(always(rig.Unavailable))
	r.Endpoint.Answer(refuse(map[int]int{0: http.StatusConflict}))
	r.Kafka.Produce(orders(1)...)
	worker := r.Start(rig.PerRecord, retryOnly5xx, s3Env(t, store.URL),
		rig.Env{"DLQ_S3_RETRY_MAX_ATTEMPTS": "1000", "DLQ_S3_API_TIMEOUT_MS": "600000", "APPLICATION_SHUTDOWN_TIMEOUT_MS": "4000"})
	s := awaitStatus(r, worker, "the store's error", func(s status) bool { return s.State == "stuck" })
	contains(t, s.Summary, "held up by the DLQ", "write s3://letters/", "status 503")
	equal(t, "the abandoned records", worker.Stop().Abandoned, 1)
}

// A proxy that unescapes paths, for example, makes every object of a correct listing look deleted.
func TestListedObjectThatCannotBeFoundIsReported(t *testing.T) {
	r, store := newRig(t), rig.NewEndpoint(t)
	folder := "dlq/" + r.Kafka.Topic + "/"
	store.Answer(func(request *rig.Request) rig.Reply {
		var entries string
		switch target, _ := url.Parse(request.Target); target.Query().Get("prefix") {
		case "":
			return rig.Reply{Status: http.StatusNotFound}
		case "dlq/":
			entries = "<CommonPrefixes><Prefix>" + folder + "</Prefix></CommonPrefixes>"
		case folder:
			entries = "<Contents><Key>" + folder + "2026-03-05/a</Key><Size>100</Size><LastModified>2026-03-05T14:00:00Z</LastModified></Contents>"
		}
		return rig.Reply{Status: http.StatusOK, Body: []byte("<ListBucketResult><IsTruncated>false</IsTruncated>" + entries + "</ListBucketResult>")}
	})
	exitsWith(t, replay(r, s3Env(t, store.URL)), 0, "Delivered 0 ", "the store lists but does not have", folder+"2026-03-05/a")
}
