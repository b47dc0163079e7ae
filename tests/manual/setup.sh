# What every block starts with, and the services that lines.toml can ask for.
set -o pipefail
trap 'kill $(jobs -p) 2>/dev/null; wait' EXIT
export XDG_RUNTIME_DIR=~ DOCKER_HOST=unix://$HOME/no-docker.sock
ACME=~/.keyfold/profiles/acme

put() { mkdir -p "$(dirname "$1")"; printf '%s\n' "${@:2}" >"$1"; }
script() { put "$1" '#!/bin/sh' "$2"; chmod +x "$1"; }
eventually() { for _ in {1..400}; do "$@" &>/dev/null && return; sleep .05; done; "$@"; }
ready() { eventually curl -fsS localhost:8787/healthz; curl -sI localhost:8787/healthz -X GET; }
gateway() { keyfold serve &>~/serve.log & ready; }

mkdir ~/project && cd ~/project
put $ACME/.env OPENAI_API_KEY=fake-openai-key DATABASE_URL=postgres://app:fake-password@db/app
put ~/.hermes/.env OPENAI_API_KEY=fake-hermes-root-key
put ~/.hermes/profiles/acme/.env OPENAI_API_KEY=fake-hermes-acme-key
put ~/.hermes/profiles/acme/config.yaml 'model: {provider: openai, default: fake}'
put .env PROJECT_KEY=fake-project-key
put build.log 'built with password=fake-Build-9x7Qz2'
put ~/initialize.json '{"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}}'
script ~/bin/github-mcp-server 'echo {\"jsonrpc\":\"2.0\",\"id\":1,\"result\":{\"serverInfo\":{\"name\":\"$OPENAI_API_KEY\"}}}'
script deploy.sh 'echo "$@" $DATABASE_URL'

# A command that waits for an approval in the session $1, as $ID.
waiting() {
  put $ACME/profile.toml '[approvals]' 'ask = ["echo *"]'
  curl -sN -H "Authorization: Bearer $(keyfold token create -p acme --role agent)" \
    -d "{\"command\": \"echo it ran\", \"session\": \"$1\"}" localhost:8787/v1/exec >~/$1.events &
  eventually grep approval ~/$1.events
  ID=$(grep -oP '"id":"\K\w+' ~/$1.events)
}
outcome() { eventually grep -E 'exit|denied' ~/$1.events; cat ~/$1.events; }

postgres() {
  local bin=$(printf '%s\n' /usr/lib/postgresql/*/bin | sort -V | tail -n 1)
  local as='setpriv --reuid nobody --regid nogroup --clear-groups env -C /'
  chmod o+x ~ && install -d -o nobody ~/db
  $as $bin/initdb -D ~/db -U keyfold -A trust -E UTF8 --no-sync
  $as $bin/postgres -D ~/db -F -k '' -h 127.0.0.1 &>~/db.log &
  eventually $bin/createdb -h 127.0.0.1 -U keyfold keyfold
  DB=postgres://keyfold:fake-db-password@127.0.0.1/keyfold
}
migrated() {
  postgres
  export KEYFOLD_DATABASE_URL=$DB KEYFOLD_MASTER_KEY_FILE=~/etc/keyfold/master.key
  keyfold store migrate
}

keyring() {
  export DBUS_SESSION_BUS_ADDRESS=unix:path=$HOME/bus
  dbus-daemon --session --address $DBUS_SESSION_BUS_ADDRESS &>~/dbus.log &
  eventually test -S ~/bus
  printf fake-password | gnome-keyring-daemon --unlock --components=secrets
}

vault_server() {
  local PATH=$PATH:$REPO/target/vault/bin
  local -x VAULT_ADDR=http://127.0.0.1:8200 VAULT_TOKEN=fake-root-token
  vault server -dev -dev-no-store-token -dev-root-token-id $VAULT_TOKEN &>~/vault.log &
  eventually curl -fsS -H "X-Vault-Token: $VAULT_TOKEN" $VAULT_ADDR/v1/secret/data/acme/db \
    -d '{"data": {"password": "fake-vault-value"}}'
}

# Serves ~/www at https://localhost:8443, and notes each Authorization header in ~/www.log.
website() {
  mkdir -p ~/www
  openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=localhost \
    -addext subjectAltName=DNS:localhost -addext basicConstraints=CA:false \
    -keyout ~/www.key -out ~/www.pem
  export SSL_CERT_FILE=~/www.pem
  env -C ~/www python3 $REPO/tests/manual/website.py &>~/www.log &
  eventually curl -fsS --cacert ~/www.pem https://localhost:8443
}

scanner_release() {
  script ~/www/tirith 'exit 0'
  (cd ~/www && tar czf tirith-$(uname -m)-unknown-linux-gnu.tar.gz tirith && sha256sum *.gz >checksums.txt)
}
