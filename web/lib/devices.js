import { counted, deviceName } from "./format.js";

/** @typedef {{name: string, label: string, isGpu: boolean, needs: object}} Device */

/**
 * Each model of hardware among the workers, GPUs first.
 * @param {any[]} workers @returns {Device[]}
 */
export function devicesOf(workers) {
  const devices = [...new Set(workers.map(deviceName))].map((name) => {
    const alike = workers.filter((worker) => deviceName(worker) === name);
    const { device, model } = alike[0].tags;
    const isGpu = device === "gpu";
    return {
      name,
      isGpu,
      label: `${isGpu ? "" : "CPU: "}${name} (${counted(alike.length, "worker")})`,
      needs: model ? { tags: { model } } : { gpu_name: name },
    };
  });
  return devices.sort((a, b) => Number(b.isGpu) - Number(a.isGpu));
}
