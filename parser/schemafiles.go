package parser

import (
	"fmt"
	"io/fs"
	"regexp"
	"slices"

	"github.com/bufbuild/protocompile"
	protoparser "github.com/bufbuild/protocompile/parser"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/descriptorpb"
)

var standardImports = protocompile.WithStandardImports(protocompile.ResolverFunc(
	func(string) (protocompile.SearchResult, error) { return protocompile.SearchResult{}, fs.ErrNotExist },
))

// wellKnown returns a file that comes with protoc, or nil. It is used even if the
// user supplies a copy, because the decoder relies on the exact fields of its types.
func wellKnown(name string) protoreflect.FileDescriptor {
	found, _ := standardImports.FindFileByPath(name)
	return found.Desc
}

// alwaysLinked are the types that an Any may hold without an import.
var alwaysLinked = []string{"any", "duration", "empty", "field_mask", "struct", "timestamp", "wrappers"}

// A fileSet holds the files of a schema by name, before they are linked.
type fileSet struct {
	descriptors map[string]*descriptorpb.FileDescriptorProto
	sources     map[string]protoparser.Result
	// failed holds the files that cannot be used. They matter only to the types that need them.
	failed map[string]failedFile
	// importAdvice follows "which was not found" in the error for an import of a source file.
	importAdvice string
}

type failedFile struct {
	err error
	// messages are the names that the file seems to declare, without their packages.
	messages []string
}

func newFileSet(importAdvice string) *fileSet {
	return &fileSet{
		descriptors: map[string]*descriptorpb.FileDescriptorProto{}, sources: map[string]protoparser.Result{},
		failed: map[string]failedFile{}, importAdvice: importAdvice,
	}
}

// unlinked returns the file with that name, or nil.
func (set *fileSet) unlinked(name string) *descriptorpb.FileDescriptorProto {
	if source := set.sources[name]; source != nil {
		return source.FileDescriptorProto()
	}
	return set.descriptors[name]
}

func (set *fileSet) fail(name string, err error, messages ...string) {
	set.failed[name] = failedFile{err, append(set.failed[name].messages, messages...)}
}

func messageNames(messages []*descriptorpb.DescriptorProto) (names []string) {
	for _, message := range messages {
		names = append(append(names, message.GetName()), messageNames(message.NestedType)...)
	}
	return names
}

var messageDeclaration = regexp.MustCompile(`\bmessage\s+(\w+)`)

// addSource adds the text of a .proto file.
func (set *fileSet) addSource(name string, text []byte, validate bool) {
	source, err := parseSource(name, text, validate)
	if err == nil {
		set.sources[name] = source
		return
	}
	var messages []string
	for _, match := range messageDeclaration.FindAllSubmatch(text, -1) {
		messages = append(messages, string(match[1]))
	}
	set.fail(name, err, messages...)
}

// addEncoded adds the files of a binary FileDescriptorSet.
func (set *fileSet) addEncoded(data []byte) error {
	if len(data) > maxSchemaBytes {
		return errTooLarge
	}
	var decoded descriptorpb.FileDescriptorSet
	err := proto.Unmarshal(data, &decoded)
	unnamed := func(file *descriptorpb.FileDescriptorProto) bool { return file.GetName() == "" }
	if err != nil || len(decoded.File) == 0 || slices.ContainsFunc(decoded.File, unnamed) {
		return fmt.Errorf("%d bytes that are not a binary FileDescriptorSet, such as protoc --include_imports --descriptor_set_out writes", len(data))
	}
	for _, file := range decoded.File {
		name := file.GetName()
		file.SourceCodeInfo, file.Service = nil, nil // Neither affects how a record is read.
		if first := set.descriptors[name]; first == nil {
			set.descriptors[name] = file
		} else if wellKnown(name) == nil && !slices.Equal(outline(first.MessageType, first.EnumType), outline(file.MessageType, file.EnumType)) {
			set.fail(name, fmt.Errorf("the schema has two different versions of %s", name), messageNames(slices.Concat(first.MessageType, file.MessageType))...)
		}
	}
	return nil
}

// outline lists the messages, fields and enum values that a file declares. It leaves
// out the details that differ between compilers, so that two copies of a file can be
// compared.
func outline(messages []*descriptorpb.DescriptorProto, enums []*descriptorpb.EnumDescriptorProto) (lines []string) {
	for _, message := range messages {
		lines = append(lines, message.GetName())
		for _, f := range message.Field {
			lines = append(lines, fmt.Sprintln(f.GetLabel(), f.GetType(), f.GetTypeName(), f.GetName(), f.GetNumber()))
		}
		lines = append(lines, outline(message.NestedType, message.EnumType)...)
	}
	for _, enum := range enums {
		for _, value := range enum.Value {
			lines = append(lines, fmt.Sprintln(enum.GetName(), value.GetName(), value.GetNumber()))
		}
	}
	return lines
}
