package e2e

import (
	"testing"

	"github.com/firehose/firehose/internal/testing/rig"
	"github.com/firehose/firehose/internal/testing/testschema"
)

func TestAFolderNeedsOnlyWhatTheClassUses(t *testing.T) {
	t.Parallel()
	withoutImport := testschema.Files{
		"gone.proto": testschema.Text(`message Gone {} enum E { A = 0; }`),
		"m.proto":    testschema.Text(`import "gone.proto"; message M { string id = 1; } message Other { Gone gone = 1; map<string, E> e = 2; E one = 3; }`),
	}.Set(t, "m.proto")
	for name, files := range map[string]testschema.Files{
		"a descriptor set": {"m.binpb": string(withoutImport)},
		"sources": {
			"m.proto": `edition = "2024"; package t; import "google/api/httpbody.proto";
				export message M { string id = 1; } service S { rpc Get(M) returns (google.api.HttpBody); }`,
			"other.proto": testschema.Text(`import "gone.proto"; message Other { Gone gone = 1; }`),
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			env := rig.Merge(messageFormat, exitAtEnd, rig.Env{
				"SCHEMA_REGISTRY_STENCIL_ENABLE": "false", "INPUT_SCHEMA_PROTO_PATH": files.Write(t), "INPUT_SCHEMA_PROTO_CLASS": "t.M",
				"FILTER_ENGINE": "cel", "FILTER_CEL_EXPRESSION": `message.id == "a"`,
			})
			r.Kafka.Produce(values("\x0a\x01a", "\x0a\x01b")...)
			exitsWith(t, r.Start(env), 0, "INPUT_SCHEMA_PROTO_PATH: a part of the schema is left out", "t.Other.gone")
			equal(t, "the bodies", bodies(r.Endpoint.Accepted()), []string{`{"id":"a"}`})
			exitsWith(t, r.Start(env, rig.Env{"INPUT_SCHEMA_PROTO_CLASS": "t.Other"}), 2, "t.Other cannot be used", "gone.proto")
		})
	}
}
