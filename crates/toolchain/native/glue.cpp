// The few operations that the C API of LLVM 19 lacks. Compiled by setup; all logic is in Rust.
#include "llvm-c/Core.h"
#include "llvm/IR/Instructions.h"
#include "llvm/IR/Module.h"
#include "llvm/IR/ReplaceConstant.h"
#include "llvm/Passes/PassBuilder.h"
#include "llvm/Transforms/Utils/BasicBlockUtils.h"
#include "llvm/Transforms/Utils/Cloning.h"
#include "llvm/Transforms/Utils/Local.h"

using namespace llvm;

namespace {
struct Analyses {
  LoopAnalysisManager loops;
  FunctionAnalysisManager functions;
  CGSCCAnalysisManager cycles;
  ModuleAnalysisManager modules;

  explicit Analyses(PassBuilder &builder) {
    builder.registerLoopAnalyses(loops);
    builder.registerFunctionAnalyses(functions);
    builder.registerCGSCCAnalyses(cycles);
    builder.registerModuleAnalyses(modules);
    builder.crossRegisterProxies(loops, functions, cycles, modules);
  }
};
} // namespace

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
  PassBuilder builder(machine, tuning, std::nullopt, &callbacks);
  registerEnzymeAndPassPipeline(builder, false);
  Analyses analyses(builder);
  ModulePassManager passes;
  if (Error error = builder.parsePassPipeline(passes, pipeline))
    return wrap(std::move(error));
  passes.run(*unwrap(module), analyses.modules);
  return nullptr;
}

LLVMErrorRef GlueRunFunctionPasses(LLVMValueRef function, const char *pipeline) {
  PassBuilder builder;
  Analyses analyses(builder);
  FunctionPassManager passes;
  if (Error error = builder.parsePassPipeline(passes, pipeline))
    return wrap(std::move(error));
  passes.run(*unwrap<Function>(function), analyses.functions);
  return nullptr;
}

LLVMValueRef GlueNamedValue(LLVMModuleRef module, const char *name, size_t length) {
  return wrap(unwrap(module)->getNamedValue(StringRef(name, length)));
}

// Of the variables that are declared just before `instruction`, the one at `index`.
LLVMValueRef GlueDeclaredVariable(LLVMValueRef instruction, unsigned index, LLVMValueRef *storage) {
  Instruction *marked = unwrap<Instruction>(instruction);
  for (DbgVariableRecord &record : filterDbgVars(marked->getDbgRecordRange()))
    if (record.isDbgDeclare() && index-- == 0) {
      *storage = wrap(record.getVariableLocationOp(0));
      return wrap(MetadataAsValue::get(marked->getContext(), record.getRawVariable()));
    }
  return nullptr;
}

LLVMErrorRef GlueMaterialize(LLVMValueRef global) {
  return wrap(unwrap<GlobalValue>(global)->materialize());
}

void GlueRemoveUnreachableBlocks(LLVMValueRef function) {
  if (!unwrap<Function>(function)->empty())
    EliminateUnreachableBlocks(*unwrap<Function>(function));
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

LLVMBasicBlockRef GlueSplitEdges(LLVMBasicBlockRef from, LLVMBasicBlockRef to) {
  SmallVector<BasicBlock *> edges(count(successors(unwrap(from)), unwrap(to)), unwrap(from));
  return wrap(SplitBlockPredecessors(unwrap(to), edges, ""));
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
