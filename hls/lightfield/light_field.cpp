// Runs a short program of vector instructions. spec.py defines them, and storage.py the matrix.
#include "product.h"
#include "spec.h"
#include "vectors.h"

extern "C" void light_field(
    const Word<int32_t>* instructions, const Word<float>* coefficients, const Word<int32_t>* tiles,
    const Word<uint32_t>* entries, const Word<uint32_t>* windows, const Word<float>* values,
    Word<float>* vectors, Word<float>* host, int count) {
#pragma HLS interface mode=m_axi port=instructions bundle=gmem0 offset=slave max_read_burst_length=256
#pragma HLS interface mode=m_axi port=coefficients bundle=gmem0 offset=slave max_read_burst_length=256
#pragma HLS interface mode=m_axi port=tiles bundle=gmem0 offset=slave max_read_burst_length=256
#pragma HLS interface mode=m_axi port=entries bundle=gmem0 offset=slave max_read_burst_length=256
#pragma HLS interface mode=m_axi port=windows bundle=gmem0 offset=slave max_read_burst_length=256
#pragma HLS interface mode=m_axi port=values bundle=gmem0 offset=slave max_read_burst_length=256
#pragma HLS interface mode=m_axi port=vectors bundle=gmem1 offset=slave max_read_burst_length=64 max_write_burst_length=64 num_read_outstanding=64
#pragma HLS interface mode=m_axi port=host bundle=gmem0 offset=slave max_read_burst_length=256
    for (int number = 0; number < count; number++) {
#pragma HLS loop_tripcount max=spec::MAX_INSTRUCTIONS
        int32_t instruction[spec::INSTRUCTION_FIELDS];
        read_fields(instructions, number, instruction);
        const int target = instruction[spec::TARGET], words = instruction[spec::WORDS];

        switch (instruction[spec::OPERATION]) {
        case spec::PRODUCT:
            product(instruction, tiles, entries, windows, values, vectors);
            break;
        case spec::MULTIPLY_ADD: {
            float factors[spec::MAX_OPERANDS];
            read_fields(coefficients, number, factors);
            multiply_add(instruction, factors, vectors);
            break;
        }
        case spec::INNER_PRODUCTS:
            inner_products(instruction, vectors, host);
            break;
        case spec::LOAD:
            copy(host, 0, vectors, target, words);
            break;
        default:
            REQUIRE(instruction[spec::OPERATION] == spec::STORE);
            copy(vectors, target, host, 0, words);
        }
    }
}
