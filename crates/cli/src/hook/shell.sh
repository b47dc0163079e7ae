# Sourced before an agent's command, this starts the shell's whole command line again behind keyfold's
# redactor. So the host's own rules still see the command as it is, and its `cd` lasts.
if [ -n "${KEYFOLD_REDACTING-}${_keyfold_redacting-}" ]; then
  unset KEYFOLD_REDACTING
  _keyfold_redacting=1
else
  if [ -n "${BASH_VERSION-}" ]; then
    _keyfold_shell=$BASH _keyfold_line=${BASH_EXECUTION_STRING-} _keyfold_flags=-c
    if shopt -q login_shell; then _keyfold_flags=-lc; fi
  elif [ -n "${ZSH_VERSION-}" ]; then
    _keyfold_shell=zsh _keyfold_line=${ZSH_EXECUTION_STRING-} _keyfold_flags=-c
    case $- in *l*) _keyfold_flags=-lc ;; esac
  else
    _keyfold_shell=sh _keyfold_flags=-c
    _keyfold_line=$(sed -zn 3p /proc/$$/cmdline | tr -d '\0')
  fi
  case $_keyfold_line in
    */keyfold-shell*)
      export KEYFOLD_REDACTING=1
      exec {keyfold} hook shell -- "$_keyfold_shell" "$_keyfold_flags" "$_keyfold_line" "$_keyfold_shell" "$@"
      ;;
  esac
  # This shell reads its commands from elsewhere, so only its streams can be led through keyfold.
  if [ "$_keyfold_shell" = sh ]; then
    echo "keyfold: this shell's output cannot be redacted, so the command was not run" >&2
    exit 126
  fi
  _keyfold_redacting=1
  _keyfold_filter() { {keyfold} hook shell -- cat; }
  eval 'exec > >(_keyfold_filter) 2> >(_keyfold_filter >&2)'
fi
