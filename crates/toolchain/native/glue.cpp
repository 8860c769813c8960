// The few operations that LLVM's C API lacks. Compiled by setup; all logic is in Rust.
#include "llvm-c/Core.h"
#include "llvm/IR/Instructions.h"
#include "llvm/IR/Module.h"
#include "llvm/IR/ReplaceConstant.h"
#include "llvm/Passes/PassBuilder.h"
#include "llvm/Transforms/Utils/Cloning.h"
#include "llvm/Transforms/Utils/Local.h"

using namespace llvm;

extern "C" {

void registerEnzymeAndPassPipeline(PassBuilder &, bool);

// LLVMRunPasses, with Enzyme's passes known, and without the pass classes that `skipped` names.
LLVMErrorRef GlueRunPasses(LLVMModuleRef module, const char *pipeline, TargetMachine *machine,
                           bool vectorise, const char *skipped) {
  PassInstrumentationCallbacks callbacks;
  callbacks.registerShouldRunOptionalPassCallback(
      [=](StringRef pass, Any) { return !StringRef(skipped).contains(pass); });
  PipelineTuningOptions tuning;
  tuning.LoopVectorization = tuning.SLPVectorization = vectorise;
  tuning.LoopInterleaving = tuning.LoopUnrolling = vectorise;
  LoopAnalysisManager loops;
  FunctionAnalysisManager functions;
  CGSCCAnalysisManager cycles;
  ModuleAnalysisManager modules;
  PassBuilder builder(machine, tuning, std::nullopt, &callbacks);
  registerEnzymeAndPassPipeline(builder, false);
  builder.registerLoopAnalyses(loops);
  builder.registerFunctionAnalyses(functions);
  builder.registerCGSCCAnalyses(cycles);
  builder.registerModuleAnalyses(modules);
  builder.crossRegisterProxies(loops, functions, cycles, modules);
  ModulePassManager passes;
  if (Error error = builder.parsePassPipeline(passes, pipeline))
    return wrap(std::move(error));
  passes.run(*unwrap(module), modules);
  return nullptr;
}

LLVMErrorRef GlueMaterialize(LLVMValueRef global) {
  return wrap(unwrap<GlobalValue>(global)->materialize());
}

void GlueDeleteBody(LLVMValueRef function) { unwrap<Function>(function)->deleteBody(); }

void GlueRemoveDeadConstantUsers(LLVMValueRef global) {
  unwrap<Constant>(global)->removeDeadConstantUsers();
}

bool GlueIsDsoLocal(LLVMValueRef global) { return unwrap<GlobalValue>(global)->isDSOLocal(); }

void GlueSetDsoLocal(LLVMValueRef global, bool local) {
  unwrap<GlobalValue>(global)->setDSOLocal(local);
}

bool GlueInline(LLVMValueRef call) {
  InlineFunctionInfo info;
  return InlineFunction(*unwrap<CallBase>(call), info).isSuccess();
}

LLVMBasicBlockRef GlueSplitBlock(LLVMValueRef instruction) {
  Instruction *first = unwrap<Instruction>(instruction);
  return wrap(first->getParent()->splitBasicBlock(first));
}

// LLVMSetFastMathFlags can only add flags.
void GlueSetFastMathFlags(LLVMValueRef instruction, LLVMFastMathFlags flags) {
  unwrap<Instruction>(instruction)->copyFastMathFlags(FastMathFlags());
  LLVMSetFastMathFlags(instruction, flags);
}

void GlueExpandConstantUsers(LLVMValueRef global) {
  convertUsersOfConstantsToInstructions({unwrap<Constant>(global)});
}

LLVMValueRef GlueInvokeToCall(LLVMValueRef invoke) {
  return wrap(changeToCall(unwrap<InvokeInst>(invoke)));
}
}
