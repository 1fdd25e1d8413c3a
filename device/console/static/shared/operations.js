// Slow requests that closing their dialog cancels.
//
// The request is not aborted, because its response says whether the cancellation came in time.

import { useLayoutEffect, useState } from "../vendor/htm-preact.js";
import { sendRequest } from "./api.js";
import { showErrorToast } from "./overlays.js";

// Returns `{ id, isCancelled, run }`. `run(send)` calls `send` with the headers for its request.
// Unmounting the calling component cancels a request that is running.
export function useOperation() {
  const [operation] = useState(() => ({
    id: null,
    isCancelled: false,
    async run(send) {
      if (operation.isCancelled) throw Object.assign(new Error("Cancelled."), { code: "cancelled" });
      operation.id = crypto.randomUUID();
      try {
        return await send({ "Operation-Id": operation.id });
      } catch (error) {
        // The dialog that would have shown the error has closed.
        if (operation.isCancelled && error.code !== "cancelled") showErrorToast(error);
        throw error;
      } finally {
        operation.id = null;
      }
    },
  }));
  useLayoutEffect(() => () => {
    operation.isCancelled = true;
    if (operation.id) sendRequest("DELETE", `operations/${operation.id}`).catch(showErrorToast);
  }, []);
  return operation;
}
