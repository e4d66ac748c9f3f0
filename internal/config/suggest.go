package config

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

// suggest words what a person probably meant by a key that is no setting: a name that is spelled almost alike, or the
// same name in another table.
func suggest(key []string) string {
	table := reflect.TypeFor[File]()
	for _, name := range key {
		if table.Kind() == reflect.Map {
			table = pointedTo(table.Elem())
			continue
		}
		settings := settingsOf(table)
		inner, known := settings[strings.ToLower(name)]
		if known {
			table = inner
			continue
		}
		if homes := homesOf(name, reflect.TypeFor[File](), ""); len(homes) > 0 {
			return "it belongs under " + strings.Join(homes, " or ")
		}
		names := slices.Sorted(maps.Keys(settings))
		// The decoder leaves the name of an inline table out of a key, so those tables' settings may be meant too.
		for _, outer := range names {
			names = append(names, slices.Sorted(maps.Keys(settingsOf(settings[outer])))...)
		}
		if nearest := nearestTo(name, names); nearest != "" {
			return fmt.Sprintf("did you mean %s?", nearest)
		}
		break
	}
	return "docs/configuration.md lists them"
}

// settingsOf returns the type of each setting of a table, by its name.
func settingsOf(table reflect.Type) map[string]reflect.Type {
	settings := map[string]reflect.Type{}
	if table.Kind() != reflect.Struct {
		return settings
	}
	for _, field := range reflect.VisibleFields(table) {
		if name, _, _ := strings.Cut(field.Tag.Get("toml"), ","); name != "" && name != "-" {
			settings[name] = pointedTo(field.Type)
		}
	}
	return settings
}

func pointedTo(t reflect.Type) reflect.Type {
	if t.Kind() == reflect.Pointer {
		return t.Elem()
	}
	return t
}

// homesOf returns the headings of the tables, at or below the given one, that have a setting of this name.
func homesOf(name string, table reflect.Type, path string) (homes []string) {
	if table.Kind() == reflect.Map {
		return homesOf(name, pointedTo(table.Elem()), path+".NAME")
	}
	for setting, inner := range settingsOf(table) {
		if setting == name && path != "" {
			homes = append(homes, "["+strings.TrimPrefix(path, ".")+"]")
		}
		homes = append(homes, homesOf(name, inner, path+"."+setting)...)
	}
	slices.Sort(homes)
	return homes
}

// nearestTo returns the setting that is fewest edits away from a name, or nothing if none is close.
func nearestTo(name string, settings []string) (nearest string) {
	name = strings.ToLower(name)
	fewest := max(2, len(name)/3) + 1
	for _, setting := range settings {
		if edits := levenshtein.ComputeDistance(name, setting); edits < fewest && edits < len(setting) {
			nearest, fewest = setting, edits
		}
	}
	return nearest
}
