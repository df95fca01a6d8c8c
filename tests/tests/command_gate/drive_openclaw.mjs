// Stands in for OpenClaw: loads the plugin with the settings on stdin, and prints its answers.
// usage: node drive_openclaw.mjs PLUGIN LINE...
import { readFileSync } from "node:fs";

const [plugin, ...lines] = process.argv.slice(2);
const pluginConfig = JSON.parse(readFileSync(0, "utf8")).plugins.entries["command-gate"].config;
const hooks = {};
(await import(plugin)).default.register({ pluginConfig, on: (name, hook) => (hooks[name] = hook) });

const answers = [];
for (const command of lines) {
  answers.push(await hooks.before_tool_call({ toolName: "exec", params: { command } }, { workspaceDir: process.cwd() }));
}
console.log(JSON.stringify(answers));
