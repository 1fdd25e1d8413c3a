// The client of the console's API. Every error that it throws has a message that can be shown.

const READ_TIMEOUT_MS = 70_000;
const MAX_UPLOAD_MIB = 96; // As in uploads.py. It is checked here before the files are read into memory.
const DOWNLOAD_URL_LIFETIME_MS = 60_000;
const READ_FAILED = "The door cannot be reached.";
const CHANGE_FAILED = `${READ_FAILED} Check the connection, and whether this was done, before you try again.`;

let isRedirectingToSignIn = false;

// Returns the response from `/api/${path}`. If the server refuses, the error has its `status` and `code`.
export async function fetchApi(path, options) {
  const response = await fetch(`/api/${path}`, options).catch(() => {
    throw new Error(options?.method ? CHANGE_FAILED : READ_FAILED);
  });
  if (response.ok) return response;
  if (response.status === 401 && !isRedirectingToSignIn) {
    isRedirectingToSignIn = true; // Otherwise each retry would restart the navigation.
    location.assign("/sign-in");
  }
  const { error, code } = await response.json().catch(() => ({ error: "The console failed. Try again." }));
  throw Object.assign(new Error(error), { status: response.status, code });
}

export async function fetchJson(path) {
  const response = await fetchApi(path, { signal: AbortSignal.timeout(READ_TIMEOUT_MS) });
  return response.json();
}

// Sends `payload` as JSON, unless it is a file or a form, and returns the decoded response.
export async function sendRequest(method, path, payload, headers) {
  const isBinary = payload instanceof Blob || payload instanceof FormData;
  const body = isBinary ? payload : JSON.stringify(payload);
  const response = await fetchApi(path, { method, headers, body });
  return response.json();
}

// Returns `{ path, content }` for each of `files`. The content is a copy, which a later save cannot change.
export function readFiles(files) {
  async function readFile(file) {
    const bytes = await file.arrayBuffer().catch(() => {
      throw new Error(`${file.name} has been changed or moved since you chose it. Choose it again.`);
    });
    // A file from a directory picker is named relative to the chosen directory.
    return { path: file.webkitRelativePath.replace(/^[^/]*\//, "") || file.name, content: new Blob([bytes]) };
  }

  if (files.reduce((total, file) => total + file.size, 0) > MAX_UPLOAD_MIB * 2 ** 20) {
    throw new Error(`The files exceed the limit of ${MAX_UPLOAD_MIB} MiB. Send fewer at a time.`);
  }
  return Promise.all(files.map(readFile));
}

// Posts a multipart form with `uploads` from `readFiles`, and with `fields` in its part "json".
export function uploadFiles(route, fields, uploads, headers) {
  const form = new FormData();
  form.append("json", JSON.stringify(fields));
  for (const { path, content } of uploads) form.append("files", content, path);
  return sendRequest("POST", route, form, headers);
}

// Saves an attachment, and returns its response's headers. A plain link would show an error as a page of JSON.
export async function downloadFile(path) {
  const response = await fetchApi(path);
  const [, encodedFilename] = response.headers.get("Content-Disposition").split("''");
  const link = document.createElement("a");
  link.download = decodeURIComponent(encodedFilename);
  link.href = URL.createObjectURL(await response.blob());
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), DOWNLOAD_URL_LIFETIME_MS);
  return response.headers;
}

// Returns the query string of `parameters`, without those whose value is falsy.
export function buildQuery(parameters) {
  return new URLSearchParams(Object.entries(parameters).filter(([, value]) => value));
}
