# The far end of a remote sandbox, in POSIX sh. It takes the name or path of its private folder, the
# seconds for which that outlasts its last command (0: not at all), and where commands start.
#
# Each line that keyfold sends is evaluated, and calls one of the functions below. Values travel in
# those lines and through built-ins only, so no argument list holds one. Messages go back inside the
# command's own streams, each after a mark that has the job's random name in it.
k_home=$1 k_idle=$2 k_start=$3 k_n='
'
exec 5>&2 2>/dev/null
k_mask=$(umask)
umask 077
k_shell=$(command -v bash || command -v sh)
# Under sshd, bash would read .bashrc again, and now with the values in its environment.
case $k_shell in *bash) k_flag=--norc ;; *) k_flag= ;; esac
k_setsid=$(command -v setsid)
trap : PIPE
trap exit HUP TERM
trap '[ "$k_idle" = 0 ] && { kill "$k_watcher"; k_remove "$k_home"; }' EXIT

k_say() { printf '\036%s %s\n' "$k_job" "$*" >&5; }
k_both() { printf '\036%s %s\n' "$k_job" "$*"; k_say "$*"; }
k_remove() { rm -rf "$1" || { chmod -R u+rwx "$1"; rm -rf "$1"; }; }

# Signals a job's process group. KILL also finds those that left it, by their environment.
k_signal() {
  read -r k_pid <"$2/pid" && kill "-$1" "${k_setsid:+-}$k_pid"
  [ "$1" = KILL ] || return 0
  for k_one in $(grep -ls "KEYFOLD_JOB=${2##*.}" /proc/[0-9]*/environ); do
    k_one=${k_one%/*}
    kill -KILL "${k_one##*/}"
  done
}

# Ends everything once keyfold has been silent for too long, or its connection has gone.
k_watch() {
  k_quiet=0
  while sleep 1 && [ -d "$k_home" ]; do
    k_quiet=$((k_quiet + 1))
    [ -s "$k_home/beat" ] && k_quiet=0 && true >"$k_home/beat"
    set -- "$k_home"/job.*
    if [ -d "$1" ] || [ "$k_idle" = 0 ]; then
      [ "$k_quiet" -lt 60 ] && continue
    elif [ "$k_quiet" -lt "$k_idle" ]; then
      [ -n "$k_contained" ] || kill -0 "$PPID" && continue
    fi
    for k_one; do k_signal KILL "$k_one"; done
    k_remove "$k_home"
  done
  [ -z "$k_contained" ] || kill 1
}

k_folder() {
  if mkdir "$k_home"; then
    k_watch </dev/null >/dev/null 5>&- &
    k_watcher=$!
    echo "$!" >"$k_home/watcher"
  fi
  [ -d "$k_home" ] && [ -O "$k_home" ] && [ ! -L "$k_home" ]
}

# Gives the job its own copy of a cache. One that is renamed meanwhile is being removed.
k_copy() {
  [ -d "$1" ] || return 1
  cp -R "$1" "$k_own/set" && [ -d "$1" ] || ! rm -rf "$k_own/set"
}

k_drop_caches() {
  for k_one in "$k_home"/cache.*; do
    [ -d "$k_one" ] && mv "$k_one" "$k_own/old" && k_remove "$k_own/old"
  done
}

# Takes the job's name, a digest of its files' paths, and one of their contents. It answers `ready`,
# or `has` with the digest of each file that is here already.
k_begin() {
  k_job=$1 k_own=$k_home/job.$1 k_cache=$k_home/cache.$2.$3 k_have=
  k_both begin
  if ! { [ -O "$k_home" ] && [ ! -L "$k_home" ] || k_folder; }; then
    k_say "failed to make the private folder $k_home"
    exit
  fi
  echo >"$k_home/beat"
  if ! { mkdir "$k_own" && command -v head >/dev/null; } 2>&5; then
    k_say "failed to prepare; it needs mkdir and head"
    exit
  fi
  [ "$3" != none ] || k_drop_caches
  if [ "$3" = none ] || k_copy "$k_cache"; then
    k_say ready
    return
  fi
  for k_one in "$k_home/cache.$2".*; do
    k_copy "$k_one" && read -r k_have <"$k_own/set/list" && break
  done
  k_say "has $k_have"
}

# A tar of this many bytes follows. Nothing comes after it until the answer, so `head` cannot read
# too far.
k_fetch() {
  if ! { head -c "$1" >"$k_own/tar" && (cd "$k_own" && tar -xof tar && rm tar); } 2>&5; then
    k_remove "$k_own"
    k_say "failed to store the credential files"
    exit
  fi
  if [ "$k_idle" != 0 ]; then
    k_drop_caches
    cp -R "$k_own/set" "$k_own/new" && [ ! -d "$k_cache" ] && mv "$k_own/new" "$k_cache"
  fi
  k_say ready
}

k_feed() {
  trap 'kill "$!"; exit' TERM
  cat "$k_own/chunk" &
  wait "$!"
  k_say taken
}

# Reads keyfold's orders while the command runs, and writes its input. The last order is `:`, which
# does no harm if it comes again and is evaluated. If they stop without it, so does the command.
k_listen() {
  while read -r k_order k_detail; do
    echo >"$k_home/beat"
    case $k_order in
    input)
      head -c "$k_detail" >"$k_own/chunk" || break
      k_feed &
      ;;
    close) exec >/dev/null ;;
    signal) k_signal "$k_detail" "$k_own" ;;
    :)
      [ -z "$k_detail" ] || kill "$!"
      echo >"$k_own/settled"
      return
      ;;
    esac
  done
  [ -s "$k_own/pid" ] || sleep 1
  k_signal KILL "$k_own"
}

# The command runs in the foreground, since a background one would ignore SIGINT.
k_command() {
  exec 4<&0 </dev/null
  printf '%s\n' "$1" |
    $k_setsid sh -s "$k_own" "$k_own/set/files" "$k_shell" "$k_mask" "$k_start" "$k_flag"
  k_code=$?
  exec 4<&-
  # Its background children have a moment to finish their output.
  read -r k_pid <"$k_own/pid" && kill -0 "${k_setsid:+-}$k_pid" && sleep 0.25
  k_signal KILL "$k_own"
  k_both "exit $k_code"
}

k_run() {
  k_listen | k_command "$1"
  k_line=
  [ -e "$k_own/settled" ] || { k_remove "$k_own"; exit; }
  k_clear
}

k_clear() {
  k_remove "$k_own"
  k_say clear
}

case $k_home in
/*) k_contained=yes ;;
*)
  k_contained=
  for k_base in "$XDG_RUNTIME_DIR" /dev/shm "$TMPDIR" /tmp; do
    [ -d "$k_base" ] && [ -w "$k_base" ] && break
  done
  k_home=$k_base/$k_home
  # A folder whose watcher was killed is a leftover.
  for k_one in "$k_base"/keyfold.*; do
    [ -O "$k_one" ] && [ ! -L "$k_one" ] && read -r k_pid <"$k_one/watcher" && ! kill -0 "$k_pid" &&
      k_remove "$k_one"
  done
  ;;
esac
[ -d "$k_home" ] || k_folder
