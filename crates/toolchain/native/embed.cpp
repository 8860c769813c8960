// A plugin that gives flang what `-fembed-bitcode` gives clang. enzyme-fc supplies the options.
#include "llvm/Bitcode/BitcodeWriter.h"
#include "llvm/Passes/PassBuilder.h"
#include "llvm/Plugins/PassPlugin.h"

using namespace llvm;

struct Embed : PassInfoMixin<Embed> {
  PreservedAnalyses run(Module &module, ModuleAnalysisManager &) {
    StringRef line = getenv("ENZYME_RECORDED_OPTIONS");
    std::vector<uint8_t> words(line.begin(), line.end());
    std::replace(words.begin(), words.end(), ' ', '\0');
    embedBitcodeInModule(module, MemoryBufferRef(), true, true, words);
    return PreservedAnalyses::none();
  }
  static bool isRequired() { return true; }
};

extern "C" PassPluginLibraryInfo llvmGetPassPluginInfo() {
  return {LLVM_PLUGIN_API_VERSION, "enzyme-embed", "1", [](PassBuilder &builder) {
            builder.registerPipelineStartEPCallback(
                [](ModulePassManager &passes, OptimizationLevel) { passes.addPass(Embed()); });
          }};
}
