package parser

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"

	"github.com/bufbuild/protocompile"
	protoparser "github.com/bufbuild/protocompile/parser"
	"github.com/bufbuild/protocompile/reporter"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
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

// fileSet holds unlinked files by name.
type fileSet map[string]*descriptorpb.FileDescriptorProto

func (set fileSet) add(file *descriptorpb.FileDescriptorProto) error {
	name := file.GetName()
	file.SourceCodeInfo = nil
	if first := set[name]; first == nil {
		set[name] = file
	} else if wellKnown(name) == nil && !slices.Equal(outline(first.MessageType, first.EnumType), outline(file.MessageType, file.EnumType)) {
		return fmt.Errorf("the schema has two different versions of %s", name)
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

// compile adds the named source files, and all that they import.
func (set fileSet) compile(ctx context.Context, sources map[string]protoparser.Result, names ...string) error {
	compiler := protocompile.Compiler{Resolver: protocompile.ResolverFunc(func(name string) (protocompile.SearchResult, error) {
		switch {
		case wellKnown(name) != nil:
			return protocompile.SearchResult{Desc: wellKnown(name)}, nil
		case sources[name] != nil:
			return protocompile.SearchResult{ParseResult: sources[name]}, nil
		case set[name] != nil:
			return protocompile.SearchResult{Proto: set[name]}, nil
		}
		return protocompile.SearchResult{Proto: substituteFile(name)}, nil
	})}
	compiled, err := compiler.Compile(ctx, names...)
	if err != nil {
		if located, ok := errors.AsType[reporter.ErrorWithPos](err); ok && sources[located.GetPosition().Filename] != nil {
			if missing := set.missingImports(sources[located.GetPosition().Filename].FileDescriptorProto(), sources); missing != "" {
				return fmt.Errorf("%w; it imports %s, %w", err, missing, errImportNotFound)
			}
		}
		return err
	}
	var add func(protoreflect.FileDescriptor)
	add = func(file protoreflect.FileDescriptor) {
		if set[file.Path()] != nil || wellKnown(file.Path()) != nil {
			return
		}
		set[file.Path()] = protodesc.ToFileDescriptorProto(file)
		for i := range file.Imports().Len() {
			add(file.Imports().Get(i).FileDescriptor)
		}
	}
	for _, file := range compiled {
		add(file)
	}
	return nil
}

var errImportNotFound = errors.New("which was not found")

// missingImports names the imports of a file that were not found, and so were
// treated as empty files.
func (set fileSet) missingImports(file *descriptorpb.FileDescriptorProto, sources map[string]protoparser.Result) string {
	return strings.Join(slices.DeleteFunc(slices.Clone(file.Dependency), func(name string) bool {
		return set[name] != nil || sources[name] != nil || wellKnown(name) != nil || commonTypes(name) != nil
	}), " and ")
}

func (set fileSet) link() (*Schema, error) {
	l := linker{set: set, files: new(protoregistry.Files), started: map[string]bool{}}
	for _, name := range slices.Sorted(maps.Keys(set)) {
		if err := l.link(name); err != nil {
			return nil, err
		}
	}
	for _, name := range alwaysLinked {
		// This fails only if the schema has the same types under another path.
		_ = l.link("google/protobuf/" + name + ".proto")
	}
	return newSchema(l.files), nil
}

type linker struct {
	set     fileSet
	files   *protoregistry.Files
	started map[string]bool
}

// link registers a file after its imports.
func (l *linker) link(name string) error {
	if _, err := l.files.FindFileByPath(name); err == nil {
		return nil
	}
	if file := wellKnown(name); file != nil {
		return l.files.RegisterFile(file)
	}
	if l.started[name] {
		return fmt.Errorf("%s imports itself, through a cycle", name)
	}
	l.started[name] = true
	unlinked := l.set[name]
	if unlinked == nil {
		unlinked = substituteFile(name)
	}
	for _, imported := range unlinked.Dependency {
		if err := l.link(imported); err != nil {
			return err
		}
	}
	file, err := protodesc.NewFile(unlinked, l.files)
	if err == nil {
		return l.files.RegisterFile(file)
	}
	if missing := l.set.missingImports(unlinked, nil); missing != "" {
		return fmt.Errorf("%s imports %s, which the descriptor set lacks; build it with protoc --include_imports: %w", name, missing, err)
	}
	return fmt.Errorf("%s: %w", name, err)
}
