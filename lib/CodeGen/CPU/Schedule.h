//===- Schedule.h - What the CPU schedules share ----------------*- C++ -*-===//
//
// A schedule turns a kernel into stages, which run in order, and a stage into
// tasks, which run in parallel:
//
//   kernel.addStage({rows}, [&](Stage &stage, ArrayRef<Expr> task) {
//     stage.forEachVector(columns, [&](Expr column, Lanes lanes) {
//       stage.store({task[0], column}, lanes);
//     });
//   });
//
//===----------------------------------------------------------------------===//

#ifndef VTC_LIB_CODEGEN_CPU_SCHEDULE_H
#define VTC_LIB_CODEGEN_CPU_SCHEDULE_H

#include "VTC/CodeGen/Common/KernelEmitter.h"
#include "VTC/CodeGen/Common/Rounding.h"
#include "VTC/CodeGen/Common/SingleStep.h"

#include "mlir/IR/BuiltinOps.h"

namespace vtc::cpu {

using codegen::ceilDiv;
using codegen::getProduct;
using codegen::isBelow;
using codegen::Lanes;
using codegen::lessThan;
using codegen::roundUp;

constexpr int64_t kCacheLineBytes = 64;

/// The machine that code is tiled for, and what it may do.
struct Host {
  /// The processor that `op` is compiled for. The numbers override what is
  /// known of it, unless they are 0.
  static Host get(mlir::Operation *op, unsigned threads = 0,
                  unsigned vectorBits = 0);

  /// The number of f32 elements in a vector register.
  int64_t getNumLanes() const { return vectorBytes / 4; }
  codegen::TargetTraits getTraits() const {
    return codegen::TargetTraits::getCPU(vectorBytes);
  }
  /// How many tasks to cut work of about `cycles` into: several for each
  /// thread, to even out the load, but none too short to be worth handing over.
  int64_t getNumTasks(int64_t cycles) const;
  /// For work that one task does alone.
  Host withinTask() const;

  int64_t threads;
  int64_t vectorBytes;
  int64_t numVectorRegisters;
  /// The data caches of one core.
  int64_t l1Bytes;
  int64_t l2Bytes;
  /// Whether a result must be the sum of its own products; see `--precision`.
  bool isExact = false;
  bool isWithinTask = false;
};

/// Emits the code of one task.
class Stage : public codegen::KernelEmitter {
public:
  Stage(mlir::OpBuilder &builder, vtensor::KernelOp kernel,
        mlir::ValueRange pointers, mlir::ValueRange symbols,
        mlir::Value threadScratch, const Host &host)
      : KernelEmitter(builder, kernel, pointers, host.getTraits(), symbols),
        host(host), threadScratch(threadScratch) {}

  const Host &getHost() const { return host; }

  /// Records what the schedule chose on the entry, for readers and tests.
  void describe(const llvm::Twine &schedule);

  /// A pointer to uninitialised memory that only this task uses, aligned to
  /// `kBufferAlignment`. Like a stack slot, it is one place however often the
  /// code runs. The pointer is available throughout the stage.
  mlir::Value allocateThreadScratch(int64_t bytes);
  int64_t getThreadScratchBytes() const { return threadScratchBytes; }

  /// A pointer to what `KernelBuilder::allocateSharedScratch` returned.
  mlir::Value getSharedScratch(const Expr &offsetBytes);

  /// The first argument of another kernel's entry, in the task's own memory.
  mlir::Value makeArguments(ArrayRef<mlir::Value> buffers,
                            mlir::Value sharedScratch, ArrayRef<Expr> symbols);
  /// Runs one task of `callee`, with `scratch` as its thread's memory.
  void call(vtensor::StageAttr callee, mlir::Value arguments, const Expr &task,
            mlir::Value scratch);

  /// Covers [0, extent) with a loop of full f32 vectors and then ever narrower
  /// ones. `body` gets the index of each lane.
  void forEachVector(int64_t extent, function_ref<void(Expr, Lanes)> body);

  /// Swaps the lanes of `low` that have the bit `distance` set with the lanes
  /// of `high` that have it clear.
  void exchange(mlir::Value &low, mlir::Value &high, int64_t distance);
  /// Transposes a square of vectors, whose size is a power of two from 4 on.
  void transpose(llvm::MutableArrayRef<mlir::Value> square);

private:
  const Host &host;
  mlir::Value threadScratch;
  int64_t threadScratchBytes = 0;
};

/// Collects the stages of one kernel.
class KernelBuilder {
public:
  KernelBuilder(vtensor::KernelOp kernel, mlir::SymbolTable &entries,
                const Host &host)
      : kernel(kernel), entries(entries), host(host),
        symbols(vtensor::Symbols::of(kernel)) {}

  vtensor::KernelOp getKernel() const { return kernel; }
  const Host &getHost() const { return host; }

  /// The value of `size` that schedules should be tuned for.
  int64_t estimate(const Expr &size) const { return symbols.estimate(size); }

  /// Reserves memory that all stages and tasks share, and returns its offset.
  Expr allocateSharedScratch(const Expr &bytes);

  /// Adds a stage with a task for each point of `grid`, which `body` gets. A
  /// thread tends to run tasks that are neighbours in row-major order. An empty
  /// `grid` is one task, and one with an extent of 0 adds no stage.
  /// An extent may hold symbols.
  void addStage(ArrayRef<Expr> grid,
                function_ref<void(Stage &, ArrayRef<Expr>)> body);
  template <std::convertible_to<ArrayRef<int64_t>> Sizes>
  void addStage(const Sizes &grid,
                function_ref<void(Stage &, ArrayRef<Expr>)> body) {
    addStage(getConstantCoords(grid), body);
  }
  /// Adds a stage that runs `body` for each index below `items`, in tasks of a
  /// worthwhile size if one item takes about `cyclesPerItem`.
  void addLoop(const Expr &items, int64_t cyclesPerItem,
               function_ref<void(Stage &, Expr)> body);

  /// Calls `addStages` for the single step, unless `steps` is 1, and for the
  /// other runs; see SingleStep.h.
  void addVariants(const Expr &steps,
                   function_ref<void(bool isSingleStep)> addStages);

  /// Records the stages on the kernel.
  void finish();

private:
  vtensor::KernelOp kernel;
  mlir::SymbolTable &entries;
  const Host &host;
  vtensor::Symbols symbols;
  SmallVector<mlir::Attribute> stages;
  Expr sharedScratchBytes = 0;
  /// 1 in the runs that the stages being added are for, and otherwise 0.
  Expr isActive = 1;
};

/// For a kernel that has links. `emitPart` generates the code of a kernel.
mlir::LogicalResult
emitBands(KernelBuilder &kernel,
          function_ref<mlir::LogicalResult(vtensor::KernelOp, const Host &)>
              emitPart);

// The schedules. One that declines a kernel fails before it adds a stage and
// without a diagnostic, and the next in `getSchedules` (CodeGen.cpp) is tried.

mlir::LogicalResult emitTransposingCopy(KernelBuilder &kernel);
mlir::LogicalResult emitElementwise(KernelBuilder &kernel);
mlir::LogicalResult emitScatter(KernelBuilder &kernel);
mlir::LogicalResult emitReduction(KernelBuilder &kernel);
mlir::LogicalResult emitAttention(KernelBuilder &kernel);
/// Convolutions in which each output channel reads one input channel.
mlir::LogicalResult emitDepthwise(KernelBuilder &kernel);
/// Any contraction, as outer products or as dot products.
mlir::LogicalResult emitMatmul(KernelBuilder &kernel);
mlir::LogicalResult emitGeneric(KernelBuilder &kernel);

} // namespace vtc::cpu

#endif // VTC_LIB_CODEGEN_CPU_SCHEDULE_H
