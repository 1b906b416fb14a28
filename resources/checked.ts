import type { z } from "zod";
import { FleetError } from "../base/fleet-error.ts";

/** Adds to a schema the refusals of the function that will later read its values. */
export function checked<Schema extends z.ZodType>(schema: Schema, read: (value: z.output<Schema>) => unknown): Schema {
  return schema.superRefine((value, context) => {
    try {
      read(value);
    } catch (error) {
      if (!(error instanceof FleetError)) throw error;
      context.addIssue({ code: "custom", message: error.message, path: [...error.path] });
    }
  });
}
