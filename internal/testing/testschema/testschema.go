// Package testschema makes schemas, records, a registry and a gRPC reflection server for tests.
package testschema

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/bufbuild/protocompile"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/descriptorpb"
	"google.golang.org/protobuf/types/dynamicpb"
)

// Files maps the path of each file to its content.
type Files map[string]string

// Proto3 returns a schema of one proto3 file with the given declarations, in package t.
func Proto3(declarations string) Files { return Files{"t.proto": Text(declarations)} }

// Text returns the content of a proto3 file with the given declarations, in package t.
func Text(declarations string) string { return "syntax = \"proto3\";\npackage t;\n" + declarations }

// Write puts the files in a new folder, and returns it.
func (f Files) Write(t testing.TB) string {
	t.Helper()
	folder := t.TempDir()
	for name, text := range f {
		path := filepath.Join(folder, name)
		check(t, os.MkdirAll(filepath.Dir(path), 0o700))
		check(t, os.WriteFile(path, []byte(text), 0o600))
	}
	return folder
}

func (f Files) compiler() *protocompile.Compiler {
	return &protocompile.Compiler{Resolver: protocompile.WithStandardImports(
		&protocompile.SourceResolver{Accessor: protocompile.SourceAccessorFromMap(f)},
	)}
}

// Set returns a FileDescriptorSet of the named files, without their imports. If no
// names are given, the set has all the files.
func (f Files) Set(t testing.TB, names ...string) []byte {
	t.Helper()
	if len(names) == 0 {
		names = slices.Sorted(maps.Keys(f))
	}
	files, err := f.compiler().Compile(t.Context(), names...)
	check(t, err)
	var set descriptorpb.FileDescriptorSet
	for _, file := range files {
		set.File = append(set.File, protodesc.ToFileDescriptorProto(file))
	}
	data, err := proto.Marshal(&set)
	check(t, err)
	return data
}

// Encode returns the wire form of a message that is given as JSON.
func (f Files) Encode(t testing.TB, class protoreflect.FullName, json string) []byte {
	t.Helper()
	files, err := f.compiler().Compile(t.Context(), slices.Collect(maps.Keys(f))...)
	check(t, err)
	messageType, err := files.AsResolver().FindMessageByName(class)
	check(t, err)
	message := dynamicpb.NewMessage(messageType.Descriptor())
	check(t, protojson.Unmarshal([]byte(json), message))
	data, err := proto.MarshalOptions{Deterministic: true}.Marshal(message)
	check(t, err)
	return data
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
