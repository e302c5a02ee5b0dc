//===- RowGather.h - Tiles whose rows are looked up -------------*- C++ -*-===//
//
// No tensor map can express looked-up rows, and a bulk copy for each row would
// take the copy engine a hundred instructions a step: it serves one lane at a
// time. So threads copy them, eight to a row. The rows of a tile are the same
// in all steps, so each is looked up once, by one lane, and several steps share
// their addresses. A step is then little but its `cp.async`.
//
//===----------------------------------------------------------------------===//

#ifndef VTC_LIB_CODEGEN_GPU_HOPPER_ROWGATHER_H
#define VTC_LIB_CODEGEN_GPU_HOPPER_ROWGATHER_H

#include "BoxMap.h"

namespace vtc::codegen {

/// For tiles of one panel of 128 bytes. Rows past the last repeat it, so they
/// must not be summed over.
class RowGather {
public:
  using Values = IndexEmitter::Values;

  /// Nothing unless each row of `view` is whole panels, which lie together and
  /// aligned at a looked-up place of one buffer. Emits nothing.
  static std::optional<RowGather> get(mlir::Value tensor, MatrixView view);

  /// The fewest warps that keep ahead of the tensor cores, for a tile of `rows`
  /// that is multiplied by `partners` rows of the other operand.
  static int64_t countWarps(int64_t rows, int64_t partners);

  /// Returns the places that this thread finds, of `rows` from `firstRow` on.
  Values lookUp(GPUEmitter &e, const Expr &batch, const Expr &firstRow,
                int64_t rows) const;
  /// Where this thread's copies of a `panel` start. A loop should not carry
  /// these: ptxas would split and spill them.
  Values getSources(GPUEmitter &e, mlir::ValueRange found, int64_t rows,
                    const Expr &panel) const;
  /// Starts to copy the panel that lies `panels` after `sources`, into one of
  /// the stages that `tile` begins.
  static void start(GPUEmitter &e, const PanelTile &tile, const Expr &stage,
                    mlir::ValueRange sources, int64_t panels);

private:
  RowGather(mlir::Value tensor, mlir::Value buffer, MatrixView view)
      : tensor(tensor), buffer(buffer), view(std::move(view)) {}

  mlir::Value findRow(GPUEmitter &e, const Expr &batch, const Expr &row) const;

  mlir::Value tensor, buffer;
  MatrixView view;
};

} // namespace vtc::codegen

#endif // VTC_LIB_CODEGEN_GPU_HOPPER_ROWGATHER_H
