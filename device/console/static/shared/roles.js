// What the signed-in token may do. The server enforces it; the page only hides what would be refused.

import { useLiveState } from "./live.js";

export function usePermissions() {
  const { role } = useLiveState();
  return { isAdmin: role === "admin", canOperate: role === "admin" || role === "operator" };
}
