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
	result, err := protoparser.ResultFromAST(tree, validate, handler)
	if err != nil {
		return nil, err
	}
	return result, protorange.Range(result.FileDescriptorProto().ProtoReflect(), dropCustomOptions)
}

// dropCustomOptions removes custom options, so that users do not have to supply the
// files that declare them. Such options do not affect how a record is read.
func dropCustomOptions(path protopath.Values) error {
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
		name := options.Get(i).Message().Interface().(*descriptorpb.UninterpretedOption).Name
		if !slices.ContainsFunc(name, (*descriptorpb.UninterpretedOption_NamePart).GetIsExtension) {
			options.Set(kept, options.Get(i))
			kept++
		}
	}
	options.Truncate(kept)
	return nil
}
