/* Runs an engine made by `fusewright compile`. An engine serves one thread at a time.
 *
 * A function that returns int gives 0, or else a FUSEWRIGHT_* status, and fusewright_last_error() then says
 * why. A failure leaves the engine usable. `stream` is a cudaStream_t, or NULL; a CPU engine ignores it. A
 * GPU engine uses its device's primary context, and takes host and device pointers alike. */

#ifndef FUSEWRIGHT_ENGINE_H
#define FUSEWRIGHT_ENGINE_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define FUSEWRIGHT_API __attribute__((visibility("default")))
#define FUSEWRIGHT_MAX_RANK 16

enum { FUSEWRIGHT_OK = 0, FUSEWRIGHT_BAD_INPUT = 2, FUSEWRIGHT_FAILED = 3 };

/* NOLINTBEGIN(modernize-use-using) */
typedef struct fusewright_engine fusewright_engine;

/* Dense and row-major. Strings that the engine fills in last until it is closed. */
typedef struct fusewright_tensor {
  const char* name;
  const char* dtype; /* "float32", "int64", "bool"... */
  int32_t rank;
  int64_t shape[FUSEWRIGHT_MAX_RANK];
  const void* data;
  size_t bytes; /* Filled in by the engine, and ignored in an input. */
} fusewright_tensor;
/* NOLINTEND(modernize-use-using) */

/* Of this thread's last failure. */
FUSEWRIGHT_API const char* fusewright_last_error(void);

/* `folder` holds the unpacked archive. A CPU engine ignores `gpu`. */
FUSEWRIGHT_API int fusewright_engine_open(const char* folder, int gpu, fusewright_engine** engine);
FUSEWRIGHT_API void fusewright_engine_close(fusewright_engine* engine);

/* Each input's and output's name, type and largest shape. */
FUSEWRIGHT_API int fusewright_engine_input_count(const fusewright_engine* engine);
FUSEWRIGHT_API int fusewright_engine_output_count(const fusewright_engine* engine);
FUSEWRIGHT_API int fusewright_engine_describe_input(const fusewright_engine* engine, int index,
                                                    fusewright_tensor* input);
FUSEWRIGHT_API int fusewright_engine_describe_output(const fusewright_engine* engine, int index,
                                                     fusewright_tensor* output);

/* Copies an input, in order on the stream. Device or pinned memory must stay unchanged until the run has
 * returned. The input keeps its value until it is set again. */
FUSEWRIGHT_API int fusewright_engine_set_input(fusewright_engine* engine, const fusewright_tensor* input,
                                               void* stream);

/* Launches on the stream, and returns once the outputs are complete and the inputs were found valid. */
FUSEWRIGHT_API int fusewright_engine_run(fusewright_engine* engine, void* stream);

/* An output of the last run, with its true shape. `data` is the engine's own memory, on its device, and
 * lasts until the next run. */
FUSEWRIGHT_API int fusewright_engine_get_output(const fusewright_engine* engine, const char* name,
                                                fusewright_tensor* output);
FUSEWRIGHT_API int fusewright_engine_copy_output(fusewright_engine* engine, const char* name, void* to,
                                                 size_t capacity, void* stream);

#ifdef __cplusplus
}
#endif

#endif
