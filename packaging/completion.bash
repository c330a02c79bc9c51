# Bash completion for stepscope, stepscoped and stepscope-orchestrator. Commands and options come
# from --help.

_stepscope_offer() {
  mapfile -t COMPREPLY < <(compgen -W "$1" -- "$cur")
}

_stepscope() {
  # shellcheck disable=SC2034  # _init_completion sets them all.
  local cur prev words cword command='' i
  _init_completion || return
  if [[ ${1##*/} == stepscope ]]; then
    if ((cword == 1)); then
      _stepscope_offer "$("$1" --help | sed -n '/^Commands:/,/^$/s/^  \([a-z]*\).*/\1/p')"
      return
    fi
    command=${words[1]}
  fi
  for ((i = 2; i < cword; i++)); do
    if [[ $command =~ ^(run|diagnose)$ && ${words[i]} == -- ]]; then
      _command_offset $((i + 1))
      return
    fi
  done

  local help
  help=$("$1" ${command:+"$command"} --help 2>/dev/null | grep '^  -')
  local value
  value=$(awk -v option="$prev" '{ sub(/^ +/, ""); sub(/  .*/, ""); gsub(/,/, "") }
    $NF !~ /^-/ && ($1 == option || $2 == option) { print $NF }' <<<"$help")
  case $value in
    FILE | PATH) _filedir ;;
    DIR) _filedir -d ;;
    FORMAT) _stepscope_offer "$(sed -n 's/.*--format FORMAT//p' <<<"$help" | sed 's/,\| or / /g')" ;;
    *'|'*) _stepscope_offer "${value//|/ }" ;;
    ?*) ;;
    *)
      if [[ $cur == -* || -z $command ]]; then
        _stepscope_offer "$(grep -oE -- '--[a-z-]+' <<<"$help") --help"
      elif [[ $command =~ ^(attach|diagnose|dump|top)$ ]]; then
        _stepscope_offer "$(cd /proc && echo [0-9]*)"
      elif [[ $command == detach ]]; then
        _stepscope_offer "$("$1" list 2>/dev/null | awk '!NF { exit } $1 ~ /^[0-9]+$/ { print $1 }')"
      elif [[ $command == fetch ]]; then
        _stepscope_offer "$("$1" list 2>/dev/null | awk '$1 ~ /^[0-9]+$/ { print $2 }')"
      elif [[ $command =~ ^(report|diff|export|view)$ ]]; then
        _filedir
      fi
      ;;
  esac
}
complete -F _stepscope stepscope stepscoped stepscope-orchestrator
