// Package parser loads protobuf schemas, and reads records with them. No generated
// code is needed.
//
// Get a [Schema] from [LoadFiles], [ParseDescriptorSet] or [Stencil.Fetch], and then
// call [Schema.Message] with the name of a message type, which the settings call a
// class. For records in Confluent's wire format, [Confluent.Message] finds the type
// from the record itself. The resulting [Message] converts records to and from JSON,
// and is what package template compiles against.
package parser

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/agnivade/levenshtein"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/descriptorpb"
	"google.golang.org/protobuf/types/dynamicpb"
)

// maxSchemaBytes limits the size of a downloaded schema, and of each schema file.
const maxSchemaBytes = 64 << 20

var errTooLarge = errors.New("the schema is larger than the limit of 64 MiB")

// Schema is a set of protobuf files that does not change. It is safe for concurrent
// use. The zero Schema has no messages.
type Schema struct {
	files *protoregistry.Files
	types *dynamicpb.Types
	// javaNames can hold several messages under one name, because two protobuf packages
	// can have the same java_package.
	javaNames  map[string][]protoreflect.MessageDescriptor
	protoNames map[string]protoreflect.MessageDescriptor

	mu       sync.Mutex
	messages map[protoreflect.FullName]*Message
}

// ParseDescriptorSet reads a binary FileDescriptorSet. The set's files may be in any
// order and may repeat. The set does not have to include the well-known types.
func ParseDescriptorSet(data []byte) (*Schema, error) {
	set := fileSet{}
	if err := set.addEncoded(data); err != nil {
		return nil, err
	}
	return set.link()
}

func newSchema(files *protoregistry.Files) *Schema {
	s := &Schema{
		files: files, types: dynamicpb.NewTypes(files),
		javaNames:  map[string][]protoreflect.MessageDescriptor{},
		protoNames: map[string]protoreflect.MessageDescriptor{},
		messages:   map[protoreflect.FullName]*Message{},
	}
	for file := range files.RangeFiles {
		options, _ := file.Options().(*descriptorpb.FileOptions)
		s.index(file.Messages(), options.GetJavaPackage())
	}
	return s
}

func (s *Schema) index(messages protoreflect.MessageDescriptors, javaScope string) {
	for i := range messages.Len() {
		desc := messages.Get(i)
		if desc.IsMapEntry() {
			continue
		}
		s.protoNames[string(desc.FullName())] = desc
		javaName := ""
		if javaScope != "" {
			javaName = javaScope + "." + string(desc.Name())
			s.javaNames[javaName] = append(s.javaNames[javaName], desc)
		}
		s.index(desc.Messages(), javaName)
	}
}

// Message finds a message type by its full protobuf name, or by that name with the
// file's java_package in place of the package. It always returns the same pointer
// for the same type.
func (s *Schema) Message(class string) (*Message, error) {
	desc, err := s.find(strings.TrimPrefix(strings.TrimSpace(class), "."))
	if err != nil {
		return nil, err
	}
	return s.cachedMessage(desc, nil), nil
}

// cachedMessage compiles a message type on first use. The cache ignores unwrap,
// because all calls on one schema pass the same function.
func (s *Schema) cachedMessage(desc protoreflect.MessageDescriptor, unwrap func([]byte) ([]byte, error)) *Message {
	s.mu.Lock()
	defer s.mu.Unlock()
	message := s.messages[desc.FullName()]
	if message == nil {
		message = newMessage(desc, s.types, unwrap)
		s.messages[desc.FullName()] = message
	}
	return message
}

func (s *Schema) find(class string) (protoreflect.MessageDescriptor, error) {
	if len(s.protoNames) == 0 {
		return nil, errors.New("the schema is empty: get one from LoadFiles, ParseDescriptorSet or a registry")
	}
	if desc := s.protoNames[class]; desc != nil {
		return desc, nil
	}
	matches := s.javaNames[class]
	switch len(matches) {
	case 0:
		return nil, fmt.Errorf("the schema has no message %.200q; the nearest is %s", class, s.nearest(class))
	case 1:
		return matches[0], nil
	}
	var names []string
	for _, desc := range matches {
		names = append(names, string(desc.FullName()))
	}
	slices.Sort(names)
	return nil, fmt.Errorf("%s could be %s: use one of those names", class, strings.Join(names, " or "))
}

// nearest returns the known name that is most like class, for an error message. It
// prefers a name whose last part matches, because the usual mistake is a wrong
// package. It also prefers the user's messages to the built-in ones.
func (s *Schema) nearest(class string) string {
	const longestCompared, wrongNamePenalty, builtInPenalty = 200, 1000, 500
	class = strings.ToLower(strings.ReplaceAll(class[:min(len(class), longestCompared)], "$", "."))
	ownName := func(name string) string { return name[strings.LastIndexByte(name, '.')+1:] }
	distances := map[string]int{}
	measure := func(name string, desc protoreflect.MessageDescriptor) {
		lower := strings.ToLower(name)
		distances[name] = levenshtein.ComputeDistance(class, lower)
		if ownName(lower) != ownName(class) {
			distances[name] += wrongNamePenalty
		}
		if desc.ParentFile().Package() == "google.protobuf" && !strings.Contains(class, "google.") {
			distances[name] += builtInPenalty
		}
	}
	for name, desc := range s.protoNames {
		measure(name, desc)
	}
	for name, matches := range s.javaNames {
		measure(name, matches[0])
	}
	return slices.MinFunc(slices.Sorted(maps.Keys(distances)), func(a, b string) int { return distances[a] - distances[b] })
}

// addEncoded adds the files of a binary FileDescriptorSet.
func (set fileSet) addEncoded(data []byte) error {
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
		if err := set.add(file); err != nil {
			return err
		}
	}
	return nil
}
