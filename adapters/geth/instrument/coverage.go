// Puts in the counters and the comparisons that guide a campaign.

package main

import (
	"fmt"
	"go/ast"
	"go/constant"
	"go/token"
	"go/types"
	"strings"
)

// Smaller constants are met without help.
const smallestNotedConstant = 8

// block is a run of statements that only its last can leave.
type block struct {
	File       string `json:"file"`
	Line       int    `json:"line"`
	Statements int    `json:"statements"`
	// It loads the KZG setup, which takes a new process seconds.
	StartsSlowly bool `json:"starts_slowly"`
}

func countBlocks(file *sourceFile, blocks []block) []block {
	for node := range ast.Preorder(file.tree) {
		starts := true
		for _, statement := range statementsOf(node) {
			if starts {
				file.insert(statement.Pos(), fmt.Sprintf("%s.Hit(%d); ", probe, len(blocks)))
				blocks = append(blocks, block{File: file.path, Line: file.lines.Line(statement.Pos())})
			}
			last := &blocks[len(blocks)-1]
			last.Statements++
			last.StartsSlowly = last.StartsSlowly || strings.Contains(file.source(statement), "kzg4844.Verify")
			starts = branches(statement)
		}
	}
	return blocks
}

func branches(statement ast.Stmt) bool {
	switch statement.(type) {
	case *ast.IfStmt, *ast.ForStmt, *ast.RangeStmt, *ast.SwitchStmt, *ast.TypeSwitchStmt, *ast.SelectStmt, *ast.LabeledStmt, *ast.BlockStmt:
		return true
	}
	return false
}

// noteComparisons numbers its sites from the given count on, and gives the new count.
func noteComparisons(file *sourceFile, sites int) int {
	for node := range ast.Preorder(file.tree) {
		comparison, isBinary := node.(*ast.BinaryExpr)
		if !isBinary || comparison.Op.Precedence() != token.EQL.Precedence() || file.isConstant(comparison) {
			continue
		}
		value, limit := comparison.X, comparison.Y
		if file.isConstant(value) {
			value, limit = limit, value
		}
		// A named type is an enumeration, such as an opcode, and no quantity.
		_, isPlain := file.info.Types[value].Type.(*types.Basic)
		if !isPlain || !file.isInteger(value) || !file.isConstant(limit) {
			continue
		}
		if number, fits := constant.Uint64Val(constant.ToInt(file.info.Types[limit].Value)); fits && number >= smallestNotedConstant {
			file.wrap(value, fmt.Sprintf("%s.Compared[%s](%d, %d, ", probe, file.info.Types[value].Type, sites, number), ")")
			sites++
		}
	}
	return sites
}
