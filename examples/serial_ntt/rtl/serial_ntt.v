// A small, slow negacyclic NTT: one word a beat, and seven cycles a butterfly.
//
// Coefficients and values are both in natural order. The table holds the powers of the root (of
// its inverse, when `backward` is high) in bit-reversed order and Montgomery form. The backward
// transform leaves a factor N in its result.
module serial_ntt #(
    parameter LOGN = 6,
    parameter W = 32
) (
    input          clock, reset_n, backward,
    input  [W-1:0] q, qneg,
    input  [W-1:0] table_data,
    input          table_write,
    input  [W-1:0] in_data,
    input          in_valid,
    output         in_ready,
    output [W-1:0] out_data,
    output         out_valid,
    input          out_ready
);
  localparam LOAD = 0, WORK = 1, FETCH = 2, SHOW = 3;
  localparam [LOGN-1:0] HALF = 1 << (LOGN - 1);

  reg [1:0] state;
  reg [2:0] phase;
  reg [4:0] stage;
  reg [LOGN-1:0] count, table_count;
  reg [W-1:0] upper, lower, second;

  reg [LOGN-1:0] reversed;
  integer i;
  always @* for (i = 0; i < LOGN; i = i + 1) reversed[i] = count[LOGN-1-i];

  // Butterfly number `count` joins two words that are 2^level apart.
  wire [4:0] level = backward ? stage : LOGN - 1 - stage;
  wire [LOGN-1:0] span = 1 << level;
  wire [LOGN-1:0] top = (count >> level << (level + 1)) | (count & (span - 1));

  wire [W-1:0] word, twiddle, product, sum, difference;

  ram #(.W(W), .A(LOGN)) twiddles (
      .clock(clock), .write(table_write), .write_address(table_count), .write_data(table_data),
      .read_address((HALF | count) >> level), .read_data(twiddle)
  );
  ram #(.W(W), .A(LOGN)) words (
      .clock(clock),
      .write(state == LOAD ? in_valid : state == WORK && phase >= 5),
      .write_address(state == LOAD ? (backward ? reversed : count) : phase == 5 ? top : top | span),
      .write_data(state == LOAD ? in_data : phase == 5 ? sum : second),
      .read_address(state != WORK ? (backward ? count : reversed) : phase == 0 ? top : top | span),
      .read_data(word)
  );
  // Forward, the product comes first. Backward, the difference does, straight from the memory.
  add_sub #(.W(W)) adder (
      .x(upper), .y(!backward ? product : phase == 2 ? word : lower), .q(q),
      .sum(sum), .difference(difference)
  );
  mont_mul #(.W(W)) multiplier (
      .clock(clock), .x(backward ? difference : word), .y(twiddle), .q(q), .qneg(qneg), .z(product)
  );

  assign in_ready  = state == LOAD;
  assign out_valid = state == SHOW;
  assign out_data  = word;

  always @(posedge clock) begin
    if (phase == 1) upper <= word;
    if (phase == 2) lower <= word;
    if (phase == 5) second <= backward ? product : difference;

    if (!reset_n) begin
      {state, phase, stage, count, table_count} <= 0;
    end else begin
      if (table_write) table_count <= table_count + 1;
      case (state)
        LOAD:
        if (in_valid) begin
          count <= count + 1;
          if (&count) state <= WORK;
        end
        WORK:
        if (phase != 6) phase <= phase + 1;
        else begin
          phase <= 0;
          count <= count == HALF - 1 ? 0 : count + 1;
          if (count == HALF - 1) stage <= stage == LOGN - 1 ? 0 : stage + 1;
          if (count == HALF - 1 && stage == LOGN - 1) state <= FETCH;
        end
        FETCH: state <= SHOW;
        SHOW:
        if (out_ready) begin
          count <= count + 1;
          state <= &count ? LOAD : FETCH;
        end
      endcase
    end
  end
endmodule
