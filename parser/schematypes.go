package parser

import (
	"fmt"

	"github.com/jhump/protoreflect/v2/protoresolve"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/dynamicpb"
)

// A typeIndex finds a schema's messages and extensions. It is the resolver for the
// content of an Any and for extensions, and as such it knows only the types that can be
// used. protobuf's own registry cannot do that, because it takes a file whole or not at all.
type typeIndex struct {
	// declared holds several messages under one name if several files declare it.
	declared map[protoreflect.FullName][]protoreflect.MessageDescriptor
	// unusable holds the cause for each message that needs a type that was not found.
	unusable map[protoreflect.MessageDescriptor]error
	// extensions holds nil for a number that two different extensions have.
	extensions map[extensionNumber]protoreflect.ExtensionType
}

type extensionNumber struct {
	extended protoreflect.FullName
	number   protoreflect.FieldNumber
}

// message returns the message with that name. It returns nil and no error if none is declared.
func (x *typeIndex) message(name protoreflect.FullName) (protoreflect.MessageDescriptor, error) {
	declared := x.declared[name]
	if len(declared) == 0 {
		return nil, nil
	}
	for _, desc := range declared {
		if err := x.unusable[desc]; err != nil {
			return nil, fmt.Errorf("%s cannot be used: %w", name, err)
		}
		if !readAlike(declared[0], desc, map[[2]protoreflect.MessageDescriptor]bool{}) {
			return nil, fmt.Errorf("%s has different fields in %s and in %s: give only one of these files", name, declared[0].ParentFile().Path(), desc.ParentFile().Path())
		}
	}
	return declared[0], nil
}

// readAlike reports whether two messages give the same result for every record.
func readAlike(a, b protoreflect.MessageDescriptor, compared map[[2]protoreflect.MessageDescriptor]bool) bool {
	pair := [2]protoreflect.MessageDescriptor{a, b}
	if a == b || compared[pair] {
		return true
	}
	compared[pair] = true
	for i := range a.Fields().Len() {
		f := a.Fields().Get(i)
		g := b.Fields().ByNumber(f.Number())
		if g == nil || describeField(f) != describeField(g) || f.Message() != nil && !readAlike(f.Message(), g.Message(), compared) {
			return false
		}
	}
	return a.FullName() == b.FullName() && a.Fields().Len() == b.Fields().Len()
}

func describeField(f protoreflect.FieldDescriptor) string {
	text := fmt.Sprintln(f.Name(), f.JSONName(), f.Kind(), f.Cardinality(), f.HasPresence(), f.Default())
	if oneof := f.ContainingOneof(); oneof != nil {
		text += fmt.Sprintln(oneof.Name())
	}
	for i := 0; f.Enum() != nil && i < f.Enum().Values().Len(); i++ {
		text += fmt.Sprintln(f.Enum().Values().Get(i).Name(), f.Enum().Values().Get(i).Number())
	}
	return text
}

// markUnusable finds the messages that need an unknown type, directly or through their
// fields. It returns the causes.
func (x *typeIndex) markUnusable(messages []protoreflect.MessageDescriptor, unknownType func(protoreflect.FieldDescriptor) error) (causes []error) {
	var queue []protoreflect.MessageDescriptor
	users := map[protoreflect.MessageDescriptor][]protoreflect.MessageDescriptor{}
	for _, desc := range messages {
		for i := 0; i < desc.Fields().Len() && x.unusable[desc] == nil; i++ {
			field := desc.Fields().Get(i)
			if err := unknownType(field); err != nil {
				x.unusable[desc], queue, causes = err, append(queue, desc), append(causes, err)
			} else if field.Message() != nil {
				users[field.Message()] = append(users[field.Message()], desc)
			}
		}
	}
	for ; len(queue) > 0; queue = queue[1:] {
		for _, user := range users[queue[0]] {
			if x.unusable[user] == nil {
				x.unusable[user], queue = x.unusable[queue[0]], append(queue, user)
			}
		}
	}
	return causes
}

// addExtension returns an error if the extension is left out. Records then have it as an unknown field.
func (x *typeIndex) addExtension(extension protoreflect.ExtensionDescriptor) error {
	if err := x.unusable[extension.Message()]; err != nil {
		return fmt.Errorf("the extension %s cannot be used: %w", extension.FullName(), err)
	}
	key := extensionNumber{extension.ContainingMessage().FullName(), extension.Number()}
	first, taken := x.extensions[key]
	switch {
	case !taken:
		x.extensions[key] = dynamicpb.NewExtensionType(extension)
	case first != nil && (first.TypeDescriptor().FullName() != extension.FullName() || describeField(first.TypeDescriptor()) != describeField(extension)):
		x.extensions[key] = nil
		return fmt.Errorf("the extensions %s and %s both have the number %d", first.TypeDescriptor().FullName(), extension.FullName(), key.number)
	}
	return nil
}

// FindMessageByName implements protoregistry.MessageTypeResolver.
func (x *typeIndex) FindMessageByName(name protoreflect.FullName) (protoreflect.MessageType, error) {
	if desc, _ := x.message(name); desc != nil {
		return dynamicpb.NewMessageType(desc), nil
	}
	return nil, protoregistry.NotFound
}

// FindMessageByURL implements protoregistry.MessageTypeResolver.
func (x *typeIndex) FindMessageByURL(url string) (protoreflect.MessageType, error) {
	return x.FindMessageByName(protoresolve.TypeNameFromURL(url))
}

// FindExtensionByName implements protoregistry.ExtensionTypeResolver.
func (x *typeIndex) FindExtensionByName(name protoreflect.FullName) (protoreflect.ExtensionType, error) {
	for _, extension := range x.extensions {
		if extension != nil && extension.TypeDescriptor().FullName() == name {
			return extension, nil
		}
	}
	return nil, protoregistry.NotFound
}

// FindExtensionByNumber implements protoregistry.ExtensionTypeResolver.
func (x *typeIndex) FindExtensionByNumber(extended protoreflect.FullName, number protoreflect.FieldNumber) (protoreflect.ExtensionType, error) {
	if extension := x.extensions[extensionNumber{extended, number}]; extension != nil {
		return extension, nil
	}
	return nil, protoregistry.NotFound
}
