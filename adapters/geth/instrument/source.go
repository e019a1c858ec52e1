// A source file, and the edits to it. No edit adds or removes a line.

package main

import (
	"cmp"
	"fmt"
	"go/ast"
	"go/token"
	"go/types"
	"slices"
	"strings"
)

const probe = "dissentprobe"

type sourceFile struct {
	// From Geth's folder.
	path  string
	text  []byte
	tree  *ast.File
	lines *token.File
	info  *types.Info
	edits []edit
}

type edit struct {
	at token.Pos
	// How many bytes it replaces.
	removed int
	text    string
	// Orders the edits at one place, so that what they wrap nests.
	rank int
}

// wrap puts text around a node, and around any other edit of it.
func (f *sourceFile) wrap(node ast.Node, before, after string) {
	f.wrapAt(node, before, after, len(f.edits)+1)
}

// The lowest layer is innermost.
func (f *sourceFile) wrapAt(node ast.Node, before, after string, layer int) {
	size := int(node.End()-node.Pos())<<20 + layer
	if _, isStatement := node.(ast.Stmt); isStatement {
		size += 1 << 19
	}
	f.edits = append(f.edits, edit{at: node.Pos(), text: before, rank: 1<<60 - size}, edit{at: node.End(), text: after, rank: size - 1<<60})
}

func (f *sourceFile) insert(at token.Pos, text string) {
	f.edits = append(f.edits, edit{at: at, text: text})
}

// asCall turns `a OP b` into a call that ends in `a, b)`.
func (f *sourceFile) asCall(operation *ast.BinaryExpr, start string) {
	f.wrapAt(operation, start, ")", 0)
	f.edits = append(f.edits, edit{at: operation.OpPos, removed: len(operation.Op.String()), text: ","})
}

func (f *sourceFile) edited() (out []byte) {
	if len(f.edits) > 0 {
		f.insert(f.tree.Name.End(), fmt.Sprintf("; import %s %q", probe, "dissent/adapters/geth/probe"))
	}
	slices.SortStableFunc(f.edits, func(a, b edit) int { return cmp.Or(cmp.Compare(a.at, b.at), cmp.Compare(a.rank, b.rank)) })
	done := 0
	for _, edit := range f.edits {
		at := f.lines.Offset(edit.at)
		out = append(append(out, f.text[done:at]...), edit.text...)
		done = at + edit.removed
	}
	return append(out, f.text[done:]...)
}

// source gives a node's text on one line.
func (f *sourceFile) source(node ast.Node) string {
	return strings.Join(strings.Fields(string(f.text[f.lines.Offset(node.Pos()):f.lines.Offset(node.End())])), " ")
}

func (f *sourceFile) isConstant(expression ast.Expr) bool {
	return f.info.Types[expression].Value != nil
}

func (f *sourceFile) isInteger(expression ast.Expr) bool {
	known := f.info.Types[expression].Type
	if known == nil {
		return false
	}
	basic, isBasic := known.Underlying().(*types.Basic)
	return isBasic && basic.Info()&types.IsInteger != 0 && basic.Info()&types.IsUntyped == 0
}

// statementsOf gives the statements directly inside a block or a clause.
func statementsOf(node ast.Node) []ast.Stmt {
	switch node := node.(type) {
	case *ast.BlockStmt:
		return slices.DeleteFunc(slices.Clone(node.List), func(statement ast.Stmt) bool {
			_, isCase := statement.(*ast.CaseClause)
			_, isCommunication := statement.(*ast.CommClause)
			return isCase || isCommunication
		})
	case *ast.CaseClause:
		return node.Body
	case *ast.CommClause:
		return node.Body
	}
	return nil
}
