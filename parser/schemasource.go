package parser

import (
	"bytes"
	"slices"

	protoparser "github.com/bufbuild/protocompile/parser"
	"github.com/bufbuild/protocompile/reporter"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"google.golang.org/protobuf/reflect/protopath"
	"google.golang.org/protobuf/reflect/protorange"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/descriptorpb"
)

// parseSource reads the text of a .proto file.
func parseSource(name string, text []byte, validate bool) (protoparser.Result, error) {
	// Windows editors and PowerShell save UTF-16, with a byte order mark.
	decoded := transform.NewReader(bytes.NewReader(text), unicode.BOMOverride(transform.Nop))
	handler := reporter.NewHandler(nil)
	tree, err := protoparser.Parse(name, decoded, handler)
	if err != nil {
		return nil, err
	}
	if err := asEdition2023(tree); err != nil {
		return nil, err
	}
	result, err := protoparser.ResultFromAST(tree, validate, handler)
	if err != nil {
		return nil, err
	}
	result.FileDescriptorProto().Service = nil // No record needs one, or the types that it names.
	return result, protorange.Range(result.FileDescriptorProto().ProtoReflect(), dropIgnoredOptions)
}

// isIgnoredOption is true for a custom option, so that users do not have to supply the
// file that declares it, and for sourceOnlyFeatures. Neither affects how a record is read.
func isIgnoredOption(option *descriptorpb.UninterpretedOption) bool {
	return slices.ContainsFunc(option.Name, func(part *descriptorpb.UninterpretedOption_NamePart) bool {
		return part.GetIsExtension() || slices.Contains(sourceOnlyFeatures, part.GetNamePart())
	})
}

func dropIgnoredOptions(path protopath.Values) error {
	message, ok := path.Index(-1).Value.Interface().(protoreflect.Message)
	if !ok {
		return nil
	}
	field := message.Descriptor().Fields().ByName("uninterpreted_option")
	if field == nil || !message.Has(field) {
		return nil
	}
	options, kept := message.Mutable(field).List(), 0
	for i := range options.Len() {
		if !isIgnoredOption(options.Get(i).Message().Interface().(*descriptorpb.UninterpretedOption)) {
			options.Set(kept, options.Get(i))
			kept++
		}
	}
	options.Truncate(kept)
	return nil
}
