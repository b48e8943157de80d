#include <fusewright_engine.h>
#include <stdio.h>

int main(void) {
  static float image[3 * 12 * 12], logits[10];
  static int64_t words[5];
  fusewright_tensor inputs[] = {{"image", "float32", 4, {1, 3, 12, 12}, image},
                                {"words", "int64", 2, {1, 5}, words}};
  fusewright_tensor output;
  fusewright_engine* engine;
  if (fusewright_engine_open(FOLDER, 0, &engine) != FUSEWRIGHT_OK) return 1;
  if (fusewright_engine_run(engine, NULL) != FUSEWRIGHT_BAD_INPUT) return 2;
  puts(fusewright_last_error());
  for (int i = 0; i < fusewright_engine_input_count(engine); ++i)
    fusewright_engine_set_input(engine, &inputs[i], NULL);
  if (fusewright_engine_run(engine, NULL) || fusewright_engine_get_output(engine, "output.logits", &output))
    return 3;
  if (fusewright_engine_copy_output(engine, "output.logits", logits, 4, NULL) != FUSEWRIGHT_BAD_INPUT)
    return 4;
  if (fusewright_engine_copy_output(engine, "output.logits", logits, sizeof logits, NULL)) return 5;
  printf("%d %.7f\n", (int)output.shape[0], logits[9]);
  fusewright_engine_close(engine);
}
