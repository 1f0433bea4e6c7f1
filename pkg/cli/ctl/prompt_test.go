package ctl

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func TestEveryQuestionGoesThroughTheFunctionThatNamesTheCluster(t *testing.T) {
	asking := []string{"Confirm", "ConfirmOnTerminal", "ReadPassword", "Scanln", "Scanf", "Fscanln", "Fscanf"}
	var askers []string
	err := filepath.WalkDir(".", func(path string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go") {
			return err
		}
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.SkipObjectResolution)
		if err != nil {
			return err
		}
		for node := range ast.Preorder(file) {
			selector, isSelector := node.(*ast.SelectorExpr)
			literal, isLiteral := node.(*ast.BasicLit)
			if isSelector && slices.Contains(asking, selector.Sel.Name) || isLiteral && strings.Contains(strings.ToLower(literal.Value), "y/n") {
				askers = append(askers, path)
			}
		}
		return nil
	})
	if err != nil || !slices.Equal(askers, []string{"prompt.go"}) {
		t.Errorf("questions are asked in %v (%v); ask with app.confirm or confirmOffline", askers, err)
	}
}
