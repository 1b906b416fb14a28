// The page's policy forbids eval, which zod tries as soon as a schema is defined. So main.ts imports this first.
import { z } from "zod";

z.config({ jitless: true });
