package export

import (
	"encoding/hex"
	"strconv"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/quorumgate/quorumgate/fsm"
)

// addFields appends fields as a nested object called name. It appends nothing if fields is empty.
func (o jsonObject) addFields(name string, fields fsm.Fields) jsonObject {
	if fields == "" {
		return o
	}
	o = o.addKey(name)
	braceIndex := len(o)
	for tag, value := range fields.All() {
		switch definition := tag.Definition(); definition.Type {
		case fsm.TextField:
			o = o.addString(definition.Name, value)
		case fsm.IntField:
			number, _ := fields.GetInt(tag)
			o = o.addInt(definition.Name, number)
		default:
			o = o.addHex(definition.Name, []byte(value))
		}
	}
	o[braceIndex] = '{' // Overwrite the comma before the first member.
	return o.addRaw("}")
}

// parseFields is the inverse of addFields. It ignores invalid members, which Parse detects by comparison.
func parseFields(members map[string]jsontext.Value) (fields fsm.Fields) {
	for name, value := range members {
		var text string
		switch tag, isKnown := fsm.FindFieldTag(name); {
		case !isKnown:
		case tag.Definition().Type == fsm.IntField:
			number, _ := strconv.ParseInt(string(value), 10, 64)
			fields = fields.WithInt(tag, number)
		case json.Unmarshal(value, &text) != nil:
		case tag.Definition().Type == fsm.TextField:
			fields = fields.With(tag, text)
		default:
			decoded, _ := hex.DecodeString(text)
			fields = fields.With(tag, string(decoded))
		}
	}
	return fields
}
