//===- Schedule.cpp - What the CPU schedules share ------------------------===//

#include "Schedule.h"
#include "VTC/CodeGen/Common/LoopNest.h"
#include "VTC/Target/Processor.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Threading.h"

#include <unistd.h>

using namespace mlir;
using namespace vtc;
using namespace vtc::cpu;
using codegen::kBufferAlignment;

//===----------------------------------------------------------------------===//
// Host
//===----------------------------------------------------------------------===//

Host Host::get(Operation *op, unsigned threads, unsigned vectorBits) {
  // An unknown name is reported when the code is translated.
  StringRef name = Processor::getName(op);
  Processor processor = Processor::get(name).value_or(Processor());
  Host host;
  host.threads =
      threads ? threads : llvm::hardware_concurrency().compute_thread_count();
  host.vectorBytes = (vectorBits ? vectorBits : processor.getVectorBits()) / 8;
  host.numVectorRegisters = vectorBits ? (vectorBits == 512 ? 32 : 16)
                                       : processor.getNumVectorRegisters();
  host.l1Bytes = 32 << 10;
  host.l2Bytes = 512 << 10;
  if (vectorBits || name != "host")
    return host;
  if (long bytes = sysconf(_SC_LEVEL1_DCACHE_SIZE); bytes > 0)
    host.l1Bytes = bytes;
  if (long bytes = sysconf(_SC_LEVEL2_CACHE_SIZE); bytes > 0)
    host.l2Bytes = bytes;
  return host;
}

Host Host::withinTask() const {
  Host host = *this;
  host.threads = 1;
  host.isWithinTask = true;
  return host;
}

int64_t Host::getNumTasks(int64_t cycles) const {
  if (isWithinTask)
    return 1;
  constexpr int64_t kTasksPerThread = 8;
  constexpr int64_t kMinTaskCycles = 4000;
  int64_t tasks = std::clamp<int64_t>(cycles / kMinTaskCycles, 1,
                                      threads * kTasksPerThread);
  return tasks > threads ? tasks - tasks % threads : tasks;
}

//===----------------------------------------------------------------------===//
// Stage
//===----------------------------------------------------------------------===//

/// `base` plus `offsetBytes`, placed so that it is available wherever `base`
/// is.
static Value offsetEarly(OpBuilder &builder, Value base, int64_t offsetBytes) {
  if (offsetBytes == 0)
    return base;
  OpBuilder::InsertionGuard guard(builder);
  builder.setInsertionPointAfterValue(base);
  Location loc = base.getLoc();
  Value offset =
      LLVM::ConstantOp::create(builder, loc, builder.getI64Type(), offsetBytes);
  return LLVM::GEPOp::create(builder, loc, base.getType(), builder.getI8Type(),
                             base, offset);
}

void Stage::describe(const Twine &schedule) {
  threadScratch.getParentBlock()->getParentOp()->setAttr(
      "vtc.schedule", getBuilder().getStringAttr(schedule));
}

Value Stage::allocateThreadScratch(int64_t bytes) {
  Value pointer = offsetEarly(getBuilder(), threadScratch, threadScratchBytes);
  threadScratchBytes += llvm::alignTo(bytes, kBufferAlignment);
  return pointer;
}

Value Stage::getSharedScratch(const Expr &offsetBytes) {
  if (std::optional<int64_t> constant = offsetBytes.asConstant())
    return offsetEarly(getBuilder(), getScratch(), *constant);
  return getPointer(getScratch(), getBuilder().getI8Type(), offsetBytes);
}

Value Stage::makeArguments(ArrayRef<Value> buffers, Value sharedScratch,
                           ArrayRef<Expr> symbols) {
  Type word = getBuilder().getI64Type();
  auto makeArray = [&](ArrayRef<Value> words) {
    Value array = allocateThreadScratch(8 * std::ssize(words));
    for (auto [index, value] : llvm::enumerate(words))
      create<LLVM::StoreOp>(value, getPointer(array, word, int64_t(index)));
    return array;
  };
  SmallVector<Value> pointers(buffers);
  pointers.append(
      {sharedScratch, getState(),
       makeArray(llvm::map_to_vector(
           symbols, [&](const Expr &symbol) { return emit(symbol, word); }))});
  return makeArray(pointers);
}

void Stage::call(vtensor::StageAttr callee, Value arguments, const Expr &task,
                 Value scratch) {
  Value number = emit(task, getBuilder().getI64Type());
  create<LLVM::CallOp>(TypeRange(), callee.getEntry(),
                       ValueRange{arguments, number, scratch})
      .setNoInline(true);
}

void Stage::exchange(Value &low, Value &high, int64_t distance) {
  int64_t size = cast<VectorType>(low.getType()).getNumElements();
  SmallVector<int64_t> lowMask, highMask;
  for (int64_t lane = 0; lane < size; ++lane) {
    lowMask.push_back(lane & distance ? size + lane - distance : lane);
    highMask.push_back(lowMask.back() + distance);
  }
  Value newLow = create<vector::ShuffleOp>(low, high, lowMask);
  high = create<vector::ShuffleOp>(low, high, highMask);
  low = newLow;
}

void Stage::transpose(MutableArrayRef<Value> square) {
  constexpr int64_t kQuad = 4;
  int64_t size = std::ssize(square);
  assert(size >= kQuad && "too small a square");
  // Every host interleaves two vectors, quad by quad, in one instruction.
  SmallVector<int64_t> masks[2];
  for (int64_t lane = 0; lane < size; ++lane)
    for (int64_t half : {0, 1})
      masks[half].push_back(lane % 2 * size + lane / kQuad * kQuad + half * 2 +
                            lane % kQuad / 2);
  for (int64_t distance : {2, 1}) {
    for (int64_t row = 0; row < size; ++row) {
      if (row & distance)
        continue;
      Value low = square[row], high = square[row + distance];
      square[row] = create<vector::ShuffleOp>(low, high, masks[0]);
      square[row + distance] = create<vector::ShuffleOp>(low, high, masks[1]);
    }
  }
  for (int64_t distance = kQuad; distance < size; distance *= 2)
    for (int64_t row = 0; row < size; ++row)
      if (!(row & distance))
        exchange(square[row], square[row + distance], distance);
}

void Stage::forEachVector(int64_t extent,
                          function_ref<void(Expr, Lanes)> body) {
  int64_t done = 0;
  for (int64_t width = host.getNumLanes(); done < extent; width /= 2) {
    int64_t count = (extent - done) / width;
    Lanes lanes = getLanes(width);
    forEach(count, [&](Expr step) {
      body(step * width + done + lanes.getIndex(), lanes);
    });
    done += count * width;
  }
}

//===----------------------------------------------------------------------===//
// KernelBuilder
//===----------------------------------------------------------------------===//

Expr KernelBuilder::allocateSharedScratch(const Expr &bytes) {
  Expr offset = sharedScratchBytes;
  sharedScratchBytes =
      offset + isActive * ceilDiv(bytes, kBufferAlignment) * kBufferAlignment;
  return offset;
}

/// A C identifier that cannot hide a function of the system libraries.
static std::string getEntryName(StringRef kernelName) {
  std::string name = "vtc_kernel_";
  for (char c : kernelName)
    name += llvm::isAlnum(c) ? c : '_';
  return name;
}

void KernelBuilder::addStage(ArrayRef<Expr> grid,
                             function_ref<void(Stage &, ArrayRef<Expr>)> body) {
  Expr numTasks = getProduct(grid);
  if (numTasks == 0)
    return;

  MLIRContext *context = kernel.getContext();
  Location loc = kernel.getLoc();
  OpBuilder builder(context);
  Type pointerType = LLVM::LLVMPointerType::get(context);
  auto entry = LLVM::LLVMFuncOp::create(
      builder, loc, getEntryName(kernel.getName()),
      LLVM::LLVMFunctionType::get(
          LLVM::LLVMVoidType::get(context),
          {pointerType, builder.getI64Type(), pointerType}));
  entry.setArgAttr(2, LLVM::LLVMDialect::getNoAliasAttrName(),
                   builder.getUnitAttr());
  StringAttr name = entries.insert(entry);
  builder.setInsertionPointToStart(entry.addEntryBlock(builder));

  auto loadElement = [&](Value array, Type type, int32_t index) -> Value {
    Value slot = LLVM::GEPOp::create(builder, loc, pointerType, type, array,
                                     LLVM::GEPArg(index));
    return LLVM::LoadOp::create(builder, loc, type, slot);
  };
  SmallVector<Value> pointers, sizes;
  for (unsigned i : llvm::seq(codegen::getNumEntryPointers(kernel)))
    pointers.push_back(loadElement(entry.getArgument(0), pointerType, i));
  if (!symbols.list.empty()) {
    Value array =
        loadElement(entry.getArgument(0), pointerType, pointers.size());
    for (size_t i : llvm::seq(symbols.list.size()))
      sizes.push_back(loadElement(array, builder.getI64Type(), i));
  }
  builder.setInsertionPoint(LLVM::ReturnOp::create(builder, loc, ValueRange()));

  // Each coordinate becomes a dimension of its own, which keeps the divisions
  // out of the expressions that are built on it.
  Stage stage(builder, kernel, pointers, sizes, entry.getArgument(2), host);
  Coords task = delinearize(stage.bind(entry.getArgument(1), numTasks), grid);
  for (auto [index, extent] : llvm::zip_equal(task, grid))
    index = extent == 1 ? Expr(0) : stage.bind(stage.emit(index), extent);
  body(stage, task);

  numTasks = numTasks * isActive;
  Attribute tasks = vtensor::ShapeAttr::get(context, Coords{numTasks});
  if (std::optional<int64_t> constant = numTasks.asConstant())
    tasks = builder.getDenseI64ArrayAttr(*constant);
  stages.push_back(vtensor::StageAttr::get(context, name, tasks,
                                           builder.getDenseI64ArrayAttr({}),
                                           stage.getThreadScratchBytes()));
}

void KernelBuilder::addLoop(const Expr &items, int64_t cyclesPerItem,
                            llvm::function_ref<void(Stage &, Expr)> body) {
  if (std::optional<int64_t> count = items.asConstant()) {
    int64_t tasks = std::min(*count, host.getNumTasks(*count * cyclesPerItem));
    return addStage({tasks}, [&](Stage &stage, ArrayRef<Expr> task) {
      codegen::forEachInShare(stage, task[0], tasks, *count,
                              [&](Expr item) { body(stage, item); });
    });
  }
  // The number of tasks follows the size, so a small run stays on one thread.
  constexpr int64_t kTaskCycles = 8000;
  int64_t grain =
      std::max<int64_t>(kTaskCycles / std::max<int64_t>(cyclesPerItem, 1), 1);
  addStage({ceilDiv(items, grain)}, [&](Stage &stage, ArrayRef<Expr> task) {
    Expr first = task[0] * grain;
    stage.forEach(grain == 1 ? Expr(1) : stage.bindMin(grain, items - first),
                  [&](Expr step) {
                    body(stage, stage.bind(stage.emit(first + step), items));
                  });
  });
}

void KernelBuilder::addVariants(const Expr &steps,
                                function_ref<void(bool)> addStages) {
  if (steps == 1)
    return addStages(false);
  for (bool isSingleStep : {true, false}) {
    isActive = codegen::isInVariant(steps, isSingleStep);
    addStages(isSingleStep);
  }
  isActive = 1;
}

void KernelBuilder::finish() {
  kernel.setStagesAttr(ArrayAttr::get(kernel.getContext(), stages));
  kernel.setScratchBytes(sharedScratchBytes);
}
