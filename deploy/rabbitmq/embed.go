// Package rabbitmq embeds the files that an operator installs on a broker. The product declares its topology from
// them and the demo's broker boots from them, so the three cannot disagree.
package rabbitmq

import _ "embed"

// Definitions is the exchange, the queues and their bindings.
//
//go:embed definitions.json
var Definitions []byte

// Conf is rabbitmq.conf.
//
//go:embed rabbitmq.conf
var Conf string

// Plugins is the enabled_plugins file.
//
//go:embed enabled_plugins
var Plugins string
