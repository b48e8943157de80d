-- A made-up timeline, in the tables and columns that Nsight Systems exports.
CREATE TABLE StringIds(id INTEGER PRIMARY KEY, value TEXT);
CREATE TABLE TARGET_INFO_GPU(id, name, smCount, computeMajor, computeMinor);
CREATE TABLE CUPTI_ACTIVITY_KIND_KERNEL(
  start, end, deviceId, streamId, demangledName, registersPerThread, gridX, gridY, gridZ, blockX, blockY, blockZ,
  staticSharedMemory, dynamicSharedMemory, localMemoryPerThread);
CREATE TABLE CUPTI_ACTIVITY_KIND_MEMCPY(start, end, deviceId, streamId, bytes, copyKind, srcKind, dstKind);

INSERT INTO StringIds VALUES (1, 'narrow(float *)'), (2, 'void wide<4>(float *)');
INSERT INTO TARGET_INFO_GPU VALUES (0, 'NVIDIA H200', 132, 9, 0);
INSERT INTO CUPTI_ACTIVITY_KIND_MEMCPY VALUES (1000000, 1400000, 0, 7, 4000000, 1, 0, 2);
INSERT INTO CUPTI_ACTIVITY_KIND_KERNEL VALUES
  (1700000, 1900000, 0, 7, 1, 32, 4, 1, 1, 256, 1, 1, 0, 0, 0),
  (1850000, 1950000, 0, 8, 2, 32, 8448, 1, 1, 256, 1, 1, 0, 0, 0),
  (1960000, 2000000, 0, 7, 2, 32, 8448, 1, 1, 256, 1, 1, 0, 0, 0);
