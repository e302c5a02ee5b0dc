//===- WarpTile.cpp - The sums that one warp holds ------------------------===//

#include "WarpTile.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;
using namespace vtc;
using namespace vtc::codegen;

IndexEmitter::Values codegen::unpackToF32(GPUEmitter &e, Value value) {
  IndexEmitter::Values elements;
  if (auto type = dyn_cast<VectorType>(value.getType()))
    for (int64_t i = 0; i < type.getNumElements(); ++i)
      elements.push_back(e.create<vector::ExtractOp>(value, i));
  else
    elements.push_back(value);
  for (Value &element : elements)
    if (!element.getType().isF32())
      element = e.create<arith::ExtFOp>(e.getBuilder().getF32Type(), element);
  return elements;
}

WarpTile::Values WarpTile::getZeros() {
  return Values(rows * columns, core.getZeroAccumulator());
}

void WarpTile::addFragments(ArrayRef<Fragment> a, ArrayRef<Fragment> b,
                            Values &sums) {
  for (auto [i, sum] : llvm::enumerate(sums))
    sum = core.multiplyAdd(a[i / columns], b[i % columns], sum);
}

void WarpTile::addExactly(RowFn getA, RowFn getB, Values &sums) {
  // A lane has two rows and two columns of each accumulator.
  SmallVector<Values> a, b;
  for (int64_t i = 0; i < 2 * rows; ++i)
    a.push_back(getA(i / 2 * TensorCore::kM + core.getRow(i % 2 * 2)));
  for (int64_t j = 0; j < 2 * columns; ++j)
    b.push_back(getB(j / 2 * TensorCore::kN + core.getColumn(j % 2)));

  for (auto [index, sum] : llvm::enumerate(sums)) {
    Values elements = unpackToF32(e, sum);
    for (auto [i, element] : llvm::enumerate(elements))
      for (auto [x, y] : llvm::zip_equal(a[index / columns * 2 + i / 2],
                                         b[index % columns * 2 + i % 2]))
        element = e.create<LLVM::FMAOp>(x, y, element);
    sum = e.create<vector::FromElementsOp>(sum.getType(), elements);
  }
}

WarpTile::Values WarpTile::addTiles(const Operand &a, const Operand &b,
                                    const Expr &firstK, int64_t depth,
                                    bool usesTensorCores, Values sums) {
  if (usesTensorCores) {
    for (int64_t k = 0; k < depth; k += core.getK()) {
      SmallVector<Fragment> left;
      for (int64_t row = 0; row < rows; ++row)
        left.push_back(core.loadA(a.tile, a.major,
                                  a.first + row * TensorCore::kM, firstK + k));
      addFragments(left,
                   core.loadB(b.tile, b.major, b.first, firstK + k, columns),
                   sums);
    }
    return sums;
  }

  return e.fold(depth / kExactDepth, sums, [&](Expr step, ValueRange values) {
    Expr k = firstK + step * kExactDepth;
    auto load = [&](const Operand &operand, const Expr &offset) {
      Expr index = operand.first + offset;
      if (operand.major == Major::K)
        return unpackToF32(
            e, operand.tile.load(e, index, k, e.getLanes(kExactDepth)));
      Values elements;
      for (int64_t i = 0; i < kExactDepth; ++i)
        elements.push_back(operand.tile.load(e, k + i, index));
      return elements;
    };
    Values next = values;
    addExactly([&](Expr m) { return load(a, m); },
               [&](Expr n) { return load(b, n); }, next);
    return next;
  });
}

void WarpTile::put(ValueRange sums, ResultTile &result, const Expr &slice,
                   function_ref<Expr(Expr)> placeM,
                   function_ref<Expr(Expr)> placeN) {
  for (int64_t index = 0; index < rows * columns; ++index) {
    Values elements = unpackToF32(e, sums[index]);
    for (int64_t i : {0, 2})
      result.put(slice,
                 placeM(index / columns * TensorCore::kM + core.getRow(i)),
                 placeN(index % columns * TensorCore::kN + core.getColumn(i)),
                 ArrayRef(elements).slice(i, 2));
  }
}
