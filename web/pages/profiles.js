import { upload } from "../lib/api.js";
import { h, navigate } from "../lib/dom.js";
import { remember, remembered, reportOn } from "../lib/uploads.js";
import { attempt, dropZone, pageHead } from "../lib/widgets.js";
import { profileReport } from "../views/profile.js";

/** @param {string} hash @param {string} name */
const analysis = (hash, name) => reportOn(`files/${hash}/profile`, { [hash]: name });

/** @param {import("../lib/api.js").Visit} visit */
export default async function profiles({ id }) {
  if (id) {
    const name = new URLSearchParams(location.search).get("name") ?? "Profile";
    return [
      pageHead(name, "What a profiler saw, and what to change."),
      profileReport(await analysis(id, name)),
    ];
  }
  const faults = h("div");
  const zone = dropZone(
    "Choose or drop a report",
    "Nsight Compute, an Nsight Systems export, a torch.profiler trace, or rocprof",
    ([file]) =>
      file &&
      attempt(zone, faults, async () => {
        const hash = await upload(file),
          href = `/profiles/${hash}?${new URLSearchParams({ name: file.name })}`;
        await analysis(hash, file.name);
        remember("profiles", file.name, href);
        navigate(href);
      }),
  );
  return [
    pageHead("Profiles", "Read a profiler's report, and see what to change."),
    zone,
    faults,
    remembered("profiles"),
  ];
}
