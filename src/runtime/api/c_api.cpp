#include "base/error.h"
#include "runtime/api/fusewright_engine.h"
#include "runtime/engine.h"

struct fusewright_engine {
  std::unique_ptr<fusewright::Engine> engine;
};

namespace fusewright {
namespace {

thread_local std::string last_error;

// No exception may cross into C.
int guarded(std::initializer_list<const void*> required, const std::function<void()>& work) {
  try {
    for (const void* pointer : required) {
      if (pointer == nullptr) throw input_error("an argument is a null pointer");
    }
    work();
    return FUSEWRIGHT_OK;
  } catch (const Error& error) {
    last_error = error.what();
    return error.fault() == Fault::kInput ? FUSEWRIGHT_BAD_INPUT : FUSEWRIGHT_FAILED;
  } catch (const std::exception& error) {
    last_error = error.what();
    return FUSEWRIGHT_FAILED;
  }
}

fusewright_tensor for_c(const Engine::Tensor& tensor) {
  FUSEWRIGHT_CHECK(tensor.shape.size() <= FUSEWRIGHT_MAX_RANK, "'{}' has too many dimensions", *tensor.name);
  fusewright_tensor result{.name = tensor.name->c_str(),
                           // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): it is a literal.
                           .dtype = name_of(tensor.dtype).data(),
                           .rank = static_cast<int32_t>(tensor.shape.size()),
                           .data = tensor.data,
                           .bytes = static_cast<size_t>(tensor.bytes())};
  std::ranges::copy(tensor.shape, result.shape);
  return result;
}

fusewright_tensor numbered(const std::vector<Engine::Tensor>& tensors, int index) {
  if (index < 0 || index >= std::ssize(tensors))
    throw input_error("the index {} is not below {}", index, tensors.size());
  return for_c(tensors[index]);
}

}  // namespace
}  // namespace fusewright

using namespace fusewright;

const char* fusewright_last_error(void) { return last_error.c_str(); }

int fusewright_engine_open(const char* folder, int gpu, fusewright_engine** engine) {
  return guarded({folder, engine}, [&] {
    *engine = nullptr;
    *engine = new fusewright_engine{Engine::open(folder, gpu)};
  });
}

void fusewright_engine_close(fusewright_engine* engine) {
  if (engine != nullptr) guarded({}, [&] { engine->engine->use_stream(nullptr); });
  delete engine;
}

int fusewright_engine_input_count(const fusewright_engine* engine) {
  return engine != nullptr ? static_cast<int>(engine->engine->program().inputs.size()) : 0;
}

int fusewright_engine_output_count(const fusewright_engine* engine) {
  return engine != nullptr ? static_cast<int>(engine->engine->program().outputs.size()) : 0;
}

int fusewright_engine_describe_input(const fusewright_engine* engine, int index, fusewright_tensor* input) {
  return guarded({engine, input}, [&] { *input = numbered(engine->engine->inputs(), index); });
}

int fusewright_engine_describe_output(const fusewright_engine* engine, int index, fusewright_tensor* output) {
  return guarded({engine, output}, [&] { *output = numbered(engine->engine->outputs(), index); });
}

int fusewright_engine_set_input(fusewright_engine* engine, const fusewright_tensor* input, void* stream) {
  return guarded({engine, input}, [&] {
    const std::optional<DType> dtype = dtype_named(input->dtype != nullptr ? input->dtype : "");
    if (input->name == nullptr || !dtype || input->rank < 0 || input->rank > FUSEWRIGHT_MAX_RANK) {
      throw input_error("an input needs a name, a dtype such as \"float32\", and a rank of at most {}",
                        FUSEWRIGHT_MAX_RANK);
    }
    engine->engine->use_stream(stream);
    engine->engine->set_input(input->name, *dtype, {input->shape, input->shape + input->rank}, input->data);
  });
}

int fusewright_engine_run(fusewright_engine* engine, void* stream) {
  return guarded({engine}, [&] {
    engine->engine->use_stream(stream);
    engine->engine->run();
  });
}

int fusewright_engine_get_output(const fusewright_engine* engine, const char* name,
                                 fusewright_tensor* output) {
  return guarded({engine, name, output}, [&] { *output = for_c(engine->engine->output(name)); });
}

int fusewright_engine_copy_output(fusewright_engine* engine, const char* name, void* to, size_t capacity,
                                  void* stream) {
  return guarded({engine, name}, [&] {
    const Engine::Tensor output = engine->engine->output(name);
    const size_t room = to != nullptr ? capacity : 0;
    if (static_cast<size_t>(output.bytes()) > room)
      throw input_error("the output '{}' has {} bytes, but there is room for {}", name, output.bytes(), room);
    engine->engine->use_stream(stream);
    engine->engine->copy_out(output, to);
  });
}
