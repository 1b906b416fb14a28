import { Argument, type Command } from "commander";
import { complete } from "../complete.ts";

/** Each hands the words so far to `p4fleet completion words`, and falls back to file names. */
const SCRIPTS = {
  bash: `_p4fleet() { mapfile -t COMPREPLY < <(p4fleet completion words -- "\${COMP_WORDS[@]:1:COMP_CWORD}" 2>/dev/null); }
complete -o default -F _p4fleet p4fleet`,
  zsh: `_p4fleet() {
  local -a found=(\${(f)"$(p4fleet completion words -- "\${(@)words[2,CURRENT]}" 2>/dev/null)"})
  if (( $#found )); then compadd -a found; else _files; fi
}
compdef _p4fleet p4fleet`,
  fish: `complete -c p4fleet -a '(p4fleet completion words -- (commandline -opc)[2..] (commandline -ct | string collect -a) 2>/dev/null)'`,
};

export function define(command: Command): void {
  command
    .description("print a script that completes commands, flags, kinds and names")
    .addArgument(new Argument("<shell>").choices(Object.keys(SCRIPTS)))
    .addHelpText("after", "\nExample:\n  source <(p4fleet completion bash)")
    .action((shell: keyof typeof SCRIPTS) => console.log(SCRIPTS[shell]));
  command
    .command("words", { hidden: true })
    .argument("[words...]")
    .action(async (words: string[]) => {
      for (const word of await complete(words)) console.log(word);
    });
}
