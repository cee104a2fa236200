// Copies beats between files and the bench (hdl/bench.py) under cocotb. It computes nothing.
// Verilog-2005. The bridge toggles `request`, and sleeps until `answer` follows.
`timescale 1ns / 1ns
module fhe_accel_shell;
  parameter COMMAND = 32, OPERAND = 32, RESULT = 32;
  localparam [31:0] UNDEFINED = 4;

  reg request  /* verilator public_flat_rw */ = 0;
  reg answer  /* verilator public_flat_rw */ = 0;

  reg clk = 0, start = 0, busy = 0, undefined = 0;
  reg [COMMAND-1:0] command = 0, next_command;
  reg [OPERAND-1:0] operand = 0, next_operand;
  reg [31:0] loaded, stored;
  wire [RESULT-1:0] result;
  wire [31:0] taken, given, cycles, status;
  wire finished;
  integer operands, results, size;

`ifdef MEMORY
  reg [`MEMORY-1:0] read_data = 0, next_data;
  wire [`MEMORY-1:0] write_data;
  wire [31:0] read_address, write_address, reads, writes;
  reg [31:0] shown, saved, word;
  reg stale;
  integer memory, place;
`else
  wire [31:0] reads = 0, writes = 0;
`endif

  fhe_accel_bench bench (
`ifdef MEMORY
      .read_address(read_address), .read_data(read_data), .reads(reads),
      .write_address(write_address), .write_data(write_data), .writes(writes),
`endif
      .clk(clk), .start(start), .command(command), .operand(operand), .result(result),
      .taken(taken), .given(given), .cycles(cycles), .status(status), .finished(finished)
  );

  always #5 clk = ~clk;

`ifndef VERILATOR
  initial
    if ($test$plusargs("waves")) begin
      $dumpfile("waves.vcd");
      $dumpvars(0, bench);
    end
`endif

  always @(negedge clk) begin
    if (!busy && request != answer) begin
      operands = $fopen("operands.bin", "rb");
      results = $fopen("results.bin", "wb");
      size = $fread(next_command, operands);
      size = $fread(next_operand, operands);
      command <= next_command;
      operand <= next_operand;
      start <= ~start;
      loaded = 0;
      stored = 0;
      busy = 1;
`ifdef MEMORY
      memory = $fopen("memory.bin", "r+b");
      saved = 0;
      stale = 1;
`endif
    end else if (busy) begin
`ifndef VERILATOR
      undefined = ^{taken, given, status, finished} === 1'bx || (given != stored && ^result === 1'bx);
`endif
`ifdef MEMORY
`ifndef VERILATOR
      undefined = undefined || ^{read_address, reads, writes} === 1'bx
          || (writes != saved && ^{write_address, write_data} === 1'bx);
`endif
      if (!undefined && writes != saved) begin
        size = $fseek(memory, write_address * (`MEMORY / 8), 0);
        for (place = 0; place < `MEMORY; place = place + 32)
          $fwrite(memory, "%u", write_data[place+:32]);
        saved = writes;
        stale = 1;
      end
      if (!undefined && (stale || read_address != shown)) begin
        size = $fseek(memory, read_address * (`MEMORY / 8), 0);
        for (place = 0; place < `MEMORY; place = place + 32) begin
          size = $fread(word, memory);  // It takes the most significant byte first.
          next_data[place+:32] = {word[7:0], word[15:8], word[23:16], word[31:24]};
        end
        read_data <= next_data;
        shown = read_address;
        stale = 0;
      end
`endif
      if (!undefined && taken != loaded) begin
        size = $fread(next_operand, operands);
        operand <= next_operand;
        loaded = taken;
      end
      if (!undefined && given != stored) begin
        $fwrite(results, "%u", result);
        stored = given;
      end
      if (undefined || finished == start) begin
        $fwrite(results, "%u%u%u%u", undefined ? UNDEFINED : status, cycles, loaded, stored);
        $fwrite(results, "%u", reads + writes);
`ifdef MEMORY
        $fclose(memory);
`endif
`ifndef VERILATOR
        if ($test$plusargs("waves")) $dumpflush;
`endif
        $fclose(operands);
        $fclose(results);
        busy = 0;
        answer <= request;
      end
    end
  end
endmodule
