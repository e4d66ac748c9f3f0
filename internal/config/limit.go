package config

import "github.com/pelletier/go-toml/v2/unstable"

// maxKeys bounds the keys in a file, counting each part of a dotted key. Decoding takes time that grows with the
// square of their number. A job has about ten.
const maxKeys = 10_000

// countKeys counts the keys up to the first syntax error, in linear time.
func countKeys(text []byte) int {
	var parser unstable.Parser
	parser.Reset(text)
	keys := 0
	for parser.NextExpression() {
		keys += keysIn(parser.Expression())
	}
	return keys
}

func keysIn(node *unstable.Node) int {
	if node.Kind == unstable.Key {
		return 1
	}
	keys := 0
	for children := node.Children(); children.Next(); {
		keys += keysIn(children.Node())
	}
	return keys
}

// settingEnds returns the offset at which each setting ends.
func settingEnds(text []byte) []int {
	var parser unstable.Parser
	parser.Reset(text)
	var ends []int
	for parser.NextExpression() {
		if node := parser.Expression(); node.Kind == unstable.KeyValue {
			ends = append(ends, int(node.Raw.Offset+node.Raw.Length))
		}
	}
	return ends
}
