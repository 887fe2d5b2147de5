package e2e

import (
	"slices"
	"testing"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/descriptorpb"

	"github.com/firehose/firehose/internal/testing/rig"
)

// schemaWithField returns the rig's schema with a new text field in the order. An old field of that name is renamed.
func schemaWithField(t *testing.T, name string) []byte {
	var set descriptorpb.FileDescriptorSet
	rig.Must(t, proto.Unmarshal(rig.Descriptors(t), &set))
	for _, file := range set.File {
		for _, message := range file.MessageType {
			if !slices.ContainsFunc(message.Field, func(f *descriptorpb.FieldDescriptorProto) bool { return f.GetName() == "note" }) {
				continue
			}
			for _, field := range message.Field {
				if field.GetName() == name {
					field.Name, field.JsonName = new("old_"+name), nil
				}
			}
			message.Field = append(message.Field, &descriptorpb.FieldDescriptorProto{
				Name: &name, Number: new(int32(999)), Type: descriptorpb.FieldDescriptorProto_TYPE_STRING.Enum(),
			})
		}
	}
	data, err := proto.Marshal(&set)
	rig.Must(t, err)
	return data
}

// With a new field called note, a parked order has another destination than the one that it was parked under.
func TestSchemaThatChangesDestinationsLosesNoParkedRecord(t *testing.T) {
	t.Parallel()
	env := rig.Env{"SINK_HTTP_DESTINATION": "{$.note}"}
	for field, duplicates := range map[string]int{"note": 297, "unrelated": 0} {
		t.Run("a restart with the field "+field, func(t *testing.T) {
			r := newRigAfterAStop(t, stuckCase{env, hasTenant3})
			r.Stencil.Publish(schemaWithField(t, field))
			r.Start(rig.PerRecord, env, exitAtEnd).WaitClean()
			r.Ledger.Check()
			equal(t, "duplicates", r.Ledger.Duplicates(), duplicates)
		})
	}
	t.Run("a refresh", func(t *testing.T) {
		r := newRig(t)
		r.Produce(tenantOrders(0, 4001, 1)...)
		r.Endpoint.Answer(failWhere(hasTenant3))
		worker := r.Start(quickParking, env, rig.Env{"SCHEMA_REGISTRY_STENCIL_CACHE_AUTO_REFRESH": "true", "SCHEMA_REGISTRY_STENCIL_CACHE_TTL_MS": "200"})
		awaitAllBut(r, 4001, hasTenant3)
		awaitParked(r, worker)
		r.Stencil.Publish(schemaWithField(t, "note"))
		worker.AwaitOutput("the schema was refreshed")
		r.Endpoint.Answer(always(rig.OK))
		r.Await("the commit", func() bool { return r.Kafka.Committed(0) == 4001 })
		equal(t, "orders that have arrived", r.Ledger.Arrived(), 4001)
	})
}
