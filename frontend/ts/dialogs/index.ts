// The dialogs that a template's button may open by name.

import { channel, connection, reconciliation, replay, rule, run, silence, stream } from "./documents";
import { deploy, kill, rebalance } from "./lifecycle";
import { records, rewind } from "./streams";
import { password, project, token, user } from "./team";

/** Each takes its button's data, and resolves with whether it has changed something. */
const DIALOGS: Record<string, (data: DOMStringMap) => Promise<boolean>> = {
  ...{ channel, connection, reconciliation, replay, rule, run, silence, stream },
  ...{ deploy, kill, rebalance },
  ...{ records, rewind },
  ...{ password, project, token, user },
};

export function open(name: string, data: DOMStringMap): Promise<boolean> {
  const dialog = DIALOGS[name];
  if (!dialog) throw new Error(`there is no dialog ${name}`);
  return dialog(data);
}
