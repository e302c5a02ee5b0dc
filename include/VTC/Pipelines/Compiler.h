//===- Compiler.h - From a model to code ------------------------*- C++ -*-===//
//
// The whole compiler in two calls. Failures are reported as diagnostics on the
// context.
//
//===----------------------------------------------------------------------===//

#ifndef VTC_PIPELINES_COMPILER_H
#define VTC_PIPELINES_COMPILER_H

#include "VTC/Import/ImportONNX.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/OwningOpRef.h"
#include "llvm/ADT/StringMap.h"
#include "llvm/Support/JSON.h"

#include <string>
#include <vector>

namespace vtc {

/// Registers the dialects and interfaces that models and passes use.
void registerAllDialects(mlir::DialectRegistry &registry);
/// Registers VTC's passes and named pipelines.
void registerAllPasses();

/// The fields take the values of the command-line options of the same names.
struct CompileOptions : ImportOptions {
  std::string target = "cpu";
  /// Empty for the processor that the module names, or else the host's.
  std::string cpu;
  std::string virtualize = "auto";
  std::string fusion = "global";
  std::string precision = "tf32";
  /// The number of CPU threads to plan for; 0 means the host's.
  unsigned threads = 0;
  /// The shared memory that a GPU block may use; 0 means what every card of the
  /// target has.
  int64_t sharedMemoryBytes = 0;
  /// Whether a kernel for sm_90 may start while the one before it ends.
  bool dependentLaunch = true;
  /// Whether independent small kernels may share a launch, and with it a time.
  bool sharesLaunches = true;
  /// Pairs of an input and the output that may overwrite it, each given by name
  /// or by position.
  std::vector<std::pair<std::string, std::string>> donations;
  std::string objective = "latency";
  /// A bound on the report's `arena_bytes`; 0 means none.
  int64_t memoryLimitBytes = 0;
  bool prove = false;
  /// Whether lifting loops may reorder floating-point reductions.
  bool reassociate = false;
  /// The path of a tuning record; empty for none.
  std::string tuning;
  /// The card that will run the code, if that is known, and whether it is the
  /// simulator. These only choose among the machines of the record.
  std::string card;
  bool simulate = false;
};

/// Reads an `.mlir` file as it is. Returns null on failure.
mlir::OwningOpRef<mlir::ModuleOp> parseMLIR(llvm::StringRef path,
                                            mlir::MLIRContext &context);

/// Reads an `.onnx` or `.mlir` file, and lifts a function on memrefs to one on
/// tensors. Returns null on failure.
mlir::OwningOpRef<mlir::ModuleOp> loadModel(llvm::StringRef path,
                                            const CompileOptions &options,
                                            mlir::MLIRContext &context);

/// Reads a model in memory: MLIR if the name of `buffer` ends in `.mlir`, else
/// ONNX. Returns null on failure.
mlir::OwningOpRef<mlir::ModuleOp> loadModel(llvm::MemoryBufferRef buffer,
                                            const CompileOptions &options,
                                            mlir::MLIRContext &context);

/// The public function, or among several the one called `main`. The others
/// become private, so that they go once they are inlined. Null on failure.
mlir::func::FuncOp selectEntry(mlir::ModuleOp module);

struct CompiledModel {
  /// Holds only `vtensor.weight`, `arith.constant`, `vtensor.alloc` and
  /// `vtensor.kernel` ops, the kernels in launch order and with their stages.
  /// Each result ends in its `output` buffer or in the argument donated to it.
  mlir::func::FuncOp function;
  /// PTX text, or the bytes of a shared object.
  std::string code;
  /// `kernels` (those of one run), `movement`, `arena_bytes` and `decisions`.
  llvm::json::Object report;
};

/// Compiles the public function of `module`, in place.
mlir::FailureOr<CompiledModel> compile(mlir::ModuleOp module,
                                       const CompileOptions &options);

/// Plans as `compile` does, but writes no code. Returns the facts of
/// `VTC/Explain/Explanation.h`.
mlir::FailureOr<llvm::json::Object> explain(mlir::ModuleOp module,
                                            const CompileOptions &options);

} // namespace vtc

#endif // VTC_PIPELINES_COMPILER_H
