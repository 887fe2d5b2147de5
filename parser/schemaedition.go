package parser

import (
	"slices"

	"github.com/bufbuild/protocompile/ast"
	"github.com/bufbuild/protocompile/reporter"
)

// sourceOnlyFeatures came with edition 2024. They only limit what a .proto file may say.
var sourceOnlyFeatures = []string{"enforce_naming_style", "default_symbol_visibility"}

// asEdition2023 turns a file of edition 2024 into one of edition 2023. protocompile parses
// both, but its stable compiler accepts only 2023. The two editions read a record in the
// same way: 2024 adds only rules for names and imports, and options for generated code.
func asEdition2023(file *ast.FileNode) error {
	if file.Edition == nil || file.Edition.Edition.AsString() == "2023" {
		return nil
	}
	edition := file.Edition.Edition
	if edition.AsString() != "2024" {
		return reporter.Errorf(file.NodeInfo(edition), "edition %q is not supported; the editions are 2023 and 2024", edition.AsString())
	}
	file.Edition.Edition = ast.NewStringLiteralNode("2023", edition.Start())
	file.Decls = slices.DeleteFunc(file.Decls, func(declaration ast.FileElement) bool {
		imported, isImport := declaration.(*ast.ImportNode)
		return isImport && imported.Modifier != nil && imported.Modifier.Val == "option" // Custom options are dropped anyway.
	})
	return ast.Walk(file, &ast.SimpleVisitor{
		DoVisitMessageNode: func(message *ast.MessageNode) error {
			message.Visibility = nil
			return nil
		},
		DoVisitEnumNode: func(enum *ast.EnumNode) error {
			enum.Visibility = nil
			return nil
		},
		// This is the form features = { name: VALUE }. isIgnoredOption handles features.name = VALUE.
		DoVisitMessageLiteralNode: func(features *ast.MessageLiteralNode) error {
			features.Elements = slices.DeleteFunc(features.Elements, func(feature *ast.MessageFieldNode) bool {
				return feature.Name.IsExtension() || slices.Contains(sourceOnlyFeatures, feature.Name.Value())
			})
			return nil
		},
	})
}
