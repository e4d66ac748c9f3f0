#!/bin/sh
# Finds PostgreSQL, RabbitMQ and Mailpit, installs the first two if they are missing, and prints where they are.
# With --find it installs nothing. NIGHTJAR_SERVERS=conda or =system insists on one source.
set -eu
source=${NIGHTJAR_SERVERS:-any}
case $source in any | conda | system) ;; *) echo "NIGHTJAR_SERVERS is conda or system, or is left unset." >&2; exit 2 ;; esac

# PostgreSQL refuses to run as root, and the user that stands in for root cannot read root's home.
if [ "$(id -u)" = 0 ]; then prefix=/opt/nightjar-servers; else prefix=${XDG_CACHE_HOME:-$HOME/.cache}/nightjar-servers; fi

# locate PROGRAM CONDA_FOLDER SYSTEM_FOLDER...: prints the program's path, or nothing.
locate() {
  name=$1 conda=$2
  shift 2
  if [ "$source" != system ] && [ -x "$conda/$name" ]; then echo "$conda/$name"; return; fi
  if [ "$source" = conda ]; then return; fi
  for folder; do if [ -x "$folder/$name" ]; then echo "$folder/$name"; return; fi; done
  command -v "$name" || true
}

find_all() {
  # shellcheck disable=SC2046 # Debian has a folder per version; the newest comes first.
  initdb=$(locate initdb "$prefix/bin" $(ls -dr /usr/lib/postgresql/*/bin /usr/pgsql-*/bin /opt/homebrew/opt/postgresql@*/bin /usr/local/opt/postgresql@*/bin 2>/dev/null))
  rabbitmq=$(locate rabbitmq-server "$prefix/lib/rabbitmq/sbin" /usr/lib/rabbitmq/bin /opt/homebrew/sbin /usr/local/sbin)
  epmd=$(locate epmd "$prefix/bin" /usr/bin /opt/homebrew/opt/erlang/bin /usr/local/opt/erlang/bin)
  mailpit=$(locate mailpit "$prefix/bin")
}

announce() { echo "Nightjar needs PostgreSQL and RabbitMQ, and is about to run: $*" >&2; "$@" >&2; }

install() {
  conda=$(command -v micromamba || command -v mamba || command -v conda || true)
  if [ "$source" != system ] && [ -n "$conda" ]; then
    announce "$conda" create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge postgresql 'rabbitmq-server=4' mailpit
  elif [ "$source" != conda ] && command -v apt-get >/dev/null; then
    echo "Debian's packages also set up system services, which Nightjar does not use." >&2
    if [ "$(id -u)" = 0 ]; then set --; else set -- sudo; fi
    announce "$@" apt-get update -qq
    announce "$@" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends postgresql rabbitmq-server
  elif [ "$source" != conda ] && command -v brew >/dev/null; then
    announce brew install postgresql@18 rabbitmq mailpit
  fi
}

complete() { [ -n "$initdb" ] && [ -n "$rabbitmq" ] && [ -n "$epmd" ]; }

find_all
if ! complete && [ "${1:-}" != --find ]; then install; find_all; fi
if ! complete; then
  echo "PostgreSQL or RabbitMQ is missing. \`make test\` and \`nightjar demo\` install them with micromamba, mamba, conda, apt-get or brew." >&2
  exit 1
fi
printf '%s\n' "$initdb" "$rabbitmq" "$epmd" "$mailpit"
