/** Each asks the binary, and so knows outside plugins too. With no answer, the shell offers file names. */
export const COMPLETION_SCRIPTS = {
  bash: `_nucleon() {
  mapfile -t COMPREPLY < <("$1" complete -- "\${COMP_WORDS[@]:1:COMP_CWORD}" 2>/dev/null | cut -f 1)
}
complete -o default -F _nucleon nucleon`,

  zsh: `#compdef nucleon
_nucleon() {
  local -a found=(\${(f)"$($words[1] complete -- "\${(@)words[2,CURRENT]}" 2>/dev/null)"})
  found=(\${found//:/\\\\:})
  found=(\${found/$'\\t'/:})
  if (($#found)); then _describe nucleon found; else _files; fi
}
if [[ $funcstack[1] == _nucleon ]]; then _nucleon "$@"; else compdef _nucleon nucleon; fi`,

  fish: `function __nucleon
  set -l words (commandline -opc)
  set -l current (commandline -ct)
  $words[1] complete -- $words[2..] "$current" 2>/dev/null | string match -r '.+'
  or __fish_complete_path "$current"
end
complete -c nucleon -f -a '(__nucleon)'`,
};
