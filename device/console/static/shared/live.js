// The state that /api/live streams. The preview and the findings are cleared whenever they may be stale.

import { useEffect } from "../vendor/htm-preact.js";
import { fetchApi } from "./api.js";
import { createStore } from "./store.js";

// The server sends a line each second, or after 3 s when the daemon does not answer.
const SILENCE_TIMEOUT_MS = 6000;
const RECONNECT_DELAY_MS = 1000;
const CLEARED_FIELDS = { preview: null, quick_findings: null, slow_findings: null };

const liveStore = createStore({ ...CLEARED_FIELDS, isConnecting: true });
const requestedExtras = [];
let abortController;
let timerId; // Either the silence timeout or the delay before reconnecting.
let reconnectCount = 0;

export const useLiveState = liveStore.useValue;
export const getReconnectCount = () => reconnectCount;

// Adds "pictures" or "slow_checks" to the stream while the calling component is mounted.
// Both cost the door processor time. "slow_checks" repeats those checks now, and after each change.
export function useStreamExtra(name) {
  useEffect(() => {
    requestedExtras.push(name);
    connectStream();
    return () => {
      requestedExtras.splice(requestedExtras.indexOf(name), 1);
      connectStream();
    };
  }, []);
}

async function connectStream() {
  abortController?.abort();
  clearTimeout(timerId);
  if (document.hidden) {
    // A browser shares six connections to a host between all tabs, so a hidden tab keeps none.
    liveStore.setValue({ ...liveStore.getValue(), ...CLEARED_FIELDS, isConnecting: true });
    return;
  }
  abortController = new AbortController();
  const { signal } = abortController;
  timerId = setTimeout(handleDisconnect, SILENCE_TIMEOUT_MS);
  try {
    await receiveStates(signal);
  } catch {
    // An error is handled like the end of the stream.
  }
  if (!signal.aborted) handleDisconnect();
}

// Publishes each state until the stream ends, is aborted, or lags by more than the silence timeout.
async function receiveStates(signal) {
  const query = requestedExtras.map((name) => `with=${name}`).join("&");
  const response = await fetchApi(`live?${query}`, { signal });
  if (liveStore.getValue().isDisconnected) reconnectCount++;

  // The offset between the two monotonic clocks includes the latency. Its minimum is the baseline.
  let minOffsetMs = Infinity;
  for await (const state of readLatestStates(response)) {
    const offsetMs = performance.now() - state.monotonic_seconds * 1000;
    minOffsetMs = Math.min(minOffsetMs, offsetMs);
    const lagMs = offsetMs - minOffsetMs;
    if (signal.aborted || lagMs > SILENCE_TIMEOUT_MS) return;
    clearTimeout(timerId);
    timerId = setTimeout(handleDisconnect, SILENCE_TIMEOUT_MS - lagMs);
    liveStore.setValue(state);
  }
}

function handleDisconnect() {
  abortController.abort();
  clearTimeout(timerId);
  timerId = setTimeout(connectStream, RECONNECT_DELAY_MS);
  liveStore.setValue({ ...liveStore.getValue(), ...CLEARED_FIELDS, isDisconnected: true });
}

// Yields the state after the last complete line of each chunk. Earlier ones are already out of date.
async function* readLatestStates(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let partialLine = "";
  let state = {};
  while (true) {
    const { done, value: chunk } = await reader.read();
    if (done) return;
    const lines = (partialLine + chunk).split("\n");
    partialLine = lines.pop();
    for (const line of lines) {
      const next = JSON.parse(line);
      // A line leaves out the pictures that have not changed.
      state = { ...next, preview: next.preview && { ...state.preview, ...next.preview } };
    }
    if (lines.length > 0) yield state;
  }
}

document.addEventListener("visibilitychange", connectStream);
connectStream();
