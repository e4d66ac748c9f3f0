package cleanup

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// row names one row of the job's table, by its position or by its key.
//
// A position is cheap to store and to find, and every table has them. But a row gets a new one whenever it is updated,
// and an old one may be given to another row. So a position only says where to look: what goes is decided by `where`.
type row struct {
	// key has the text of each key column, ended by a zero byte, which text in PostgreSQL never holds.
	key string
	// table is the partition or inheritance child that stores the row.
	table, block uint32
	offset       uint16
	// tied says that the row can go only together with the one before it.
	tied bool
}

// addressing is one of the two ways to name rows.
type addressing int

const (
	byPosition addressing = iota
	byKey
)

// rows are all named in the same way.
type rows []row

func (all rows) addressing() addressing {
	if len(all) > 0 && all[0].key != "" {
		return byKey
	}
	return byPosition
}

// readRow takes a row's name from the first of a result's values, and returns the values that are left.
func (s statements) readRow(a addressing, values [][]byte) (row, [][]byte) {
	if a == byPosition {
		position := values[1]
		return row{
			table: binary.BigEndian.Uint32(values[0]),
			block: binary.BigEndian.Uint32(position), offset: binary.BigEndian.Uint16(position[4:]),
		}, values[2:]
	}
	var key strings.Builder
	for _, value := range values[:len(s.table.Key)] {
		key.Write(value)
		key.WriteByte(0)
	}
	return row{key: key.String()}, values[len(s.table.Key):]
}

func (r row) keyColumns() []string { return strings.Split(strings.TrimSuffix(r.key, "\x00"), "\x00") }

// id is the text that statements.rowID gives the row.
func (r row) id() rowID {
	if r.key == "" {
		return rowID(fmt.Sprintf("%d(%d,%d)", r.table, r.block, r.offset))
	}
	return rowID(hex.EncodeToString([]byte(r.key)))
}

func (r row) untied() row {
	r.tied = false
	return r
}

// divided returns those of the rows that are among some, and then the others.
func (all rows) divided(some rows) (among, others rows) {
	set := make(map[row]bool, len(some))
	for _, r := range some {
		set[r.untied()] = true
	}
	for _, r := range all {
		if set[r.untied()] {
			among = append(among, r)
		} else {
			others = append(others, r)
		}
	}
	return among, others
}

// sortByPosition leaves rows that are named by key as they are.
func (all rows) sortByPosition() {
	if all.addressing() == byPosition {
		slices.SortFunc(all, func(a, b row) int {
			return cmp.Or(cmp.Compare(a.table, b.table), cmp.Compare(a.block, b.block), cmp.Compare(a.offset, b.offset))
		})
	}
}

// cutAt returns where the first n rows end, with any that are tied to them.
func (all rows) cutAt(n int) int {
	for n < len(all) && all[n].tied {
		n++
	}
	return min(n, len(all))
}

// keys returns one slice for each key column.
func (all rows) keys() (columns [][]string) {
	for _, r := range all {
		for c, value := range r.keyColumns() {
			if c == len(columns) {
				columns = append(columns, nil)
			}
			columns[c] = append(columns[c], value)
		}
	}
	return columns
}

// The lowest bit of a packed position says whether it is the next offset in the same block, which most are.
const sameBlock = 1

// pack writes positions in about a byte each.
func (all rows) pack() (packed []byte) {
	var last row
	for _, r := range all {
		if r.table == last.table && r.block == last.block && r.offset > last.offset {
			packed = binary.AppendUvarint(packed, uint64(r.offset-last.offset)<<1|sameBlock)
		} else {
			packed = binary.AppendUvarint(packed, uint64(r.offset)<<1)
			packed = binary.AppendVarint(packed, int64(r.table)-int64(last.table))
			packed = binary.AppendVarint(packed, int64(r.block)-int64(last.block))
		}
		last = r
	}
	return packed
}

var errPacked = errors.New("a page's positions are damaged")

//nolint:gosec // Each number was of its field's size when it was packed.
func unpack(packed []byte) (all rows, err error) {
	all = make(rows, 0, len(packed))
	var last row
	for reader := bytes.NewReader(packed); reader.Len() > 0; {
		first, err := binary.ReadUvarint(reader)
		if first&sameBlock != 0 {
			last.offset += uint16(first >> 1)
		} else {
			tables, tablesErr := binary.ReadVarint(reader)
			blocks, blocksErr := binary.ReadVarint(reader)
			err = cmp.Or(err, tablesErr, blocksErr)
			last = row{
				table: last.table + uint32(tables), block: last.block + uint32(blocks), offset: uint16(first >> 1),
			}
		}
		if err != nil {
			return nil, errPacked
		}
		all = append(all, last)
	}
	return all, nil
}
