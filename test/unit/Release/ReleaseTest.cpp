//===- ReleaseTest.cpp - C++ that was written against a release -----------===//
//
// The headers are installed, so these stay although nothing in lib/ needs them.
//
//===----------------------------------------------------------------------===//

#include "VTC/CodeGen/GPU/Passes.h"
#include "VTC/Dialect/VTensor/IR/Expansion.h"
#include "VTC/Dialect/VTensor/IR/NestedProducts.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Parser/Parser.h"

#include <gtest/gtest.h>

using namespace mlir;
using namespace vtc::vtensor;

static_assert(requires(const Contraction &conv,
                       std::optional<Expansion> expansion) {
  expansion = Expansion::match(conv, conv);
  expansion->isWorthwhile(expansion->stride * expansion->taps);
});

TEST(Release, PassOptionsKeepTheirOrder) {
  EXPECT_EQ(vtc::ChainKernelsOptions{4096}.sharedMemoryBytes, 4096);
}

TEST(Release, SoftmaxIsTurnedOffByAttribute) {
  MLIRContext context;
  context.loadDialect<VTensorDialect, func::FuncDialect>();
  auto module = parseSourceString<ModuleOp>(R"(
    !t = tensor<4x4xf32>
    func.func @f(%x: !t) {
      %y = vtensor.attention %x, %x, %x : !t, !t, !t -> !t {
      ^bb0(%score: f32):
        vtensor.yield %score
      }
      return
    })",
                                            &context);
  ASSERT_TRUE(module);
  auto function = *module->getOps<func::FuncOp>().begin();
  AttentionOp op = *function.getOps<AttentionOp>().begin();
  EXPECT_TRUE(hasSoftmax(op));
  op->setAttr(kNoSoftmaxAttr, UnitAttr::get(&context));
  EXPECT_FALSE(hasSoftmax(op));
  op->removeAttr(kNoSoftmaxAttr);
  op.setNoSoftmax(true);
  EXPECT_FALSE(hasSoftmax(op));
}
