// Keeps the response of a GET route up to date.

import { useEffect, useState } from "../vendor/htm-preact.js";
import { fetchJson } from "./api.js";
import { getReconnectCount, useLiveState } from "./live.js";

const RETRY_DELAY_MS = 1000;

// Returns `{ data, error, isStale }` for `path`, or `{}` if `path` is falsy.
//
// It fetches again when a revision in `revisionNames` ("people" or "events") or `refreshKey` changes,
// after a reconnection, and each minute. While a new `path` loads, `data` is that of the previous
// one, and `isStale` is true.
export function useResource(path, revisionNames = [], refreshKey = null) {
  const { revision, clock } = useLiveState();
  const revisions = revisionNames.map((name) => revision?.[name]);
  const minute = clock?.slice(0, 16);
  const cacheKey = JSON.stringify([path, revisions, minute, getReconnectCount(), refreshKey]);

  const [result, setResult] = useState({});
  const [loader] = useState({ requested: null, loadedKey: null, isLoading: false });
  loader.requested = { path, cacheKey };

  useEffect(() => {
    loadUntilCurrent(loader, setResult);
  }, [cacheKey]);
  useEffect(() => {
    return () => {
      loader.requested = null;
    };
  }, []);
  return path ? { ...result, isStale: result.path !== path } : {};
}

// Fetches `loader.requested`, one request at a time, until the last result is for the latest key.
async function loadUntilCurrent(loader, setResult) {
  if (loader.isLoading) return;
  loader.isLoading = true;
  while (loader.requested?.path && loader.requested.cacheKey !== loader.loadedKey) {
    const { path, cacheKey } = loader.requested;
    try {
      setResult({ path, data: await fetchJson(path) });
      loader.loadedKey = cacheKey;
    } catch (error) {
      setResult({ path, error });
      // A 4xx response would be the same again. A server or network error is retried.
      const isFinal = error.status < 500;
      loader.loadedKey = isFinal ? cacheKey : null;
      if (!isFinal) await new Promise((resolve) => setTimeout(resolve, RETRY_DELAY_MS));
    }
  }
  loader.isLoading = false;
}
